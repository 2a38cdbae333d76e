cmake_minimum_required(VERSION 3.25)
project(firstdiff VERSION 0.1.0 LANGUAGES CXX)

option(FIRSTDIFF_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Generated values and rounding must have the same bits everywhere, so no implicit FMA.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    -fno-math-errno -ffunction-sections -fdata-sections)
add_link_options(-static-libstdc++ -static-libgcc -Wl,--gc-sections)
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/Dependencies.cmake)

# Each folder links only to those before it.
add_subdirectory(formats)

if(FIRSTDIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
