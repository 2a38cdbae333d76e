cmake_minimum_required(VERSION 3.25)
project(firstdiff VERSION 0.1.0 LANGUAGES CXX)

option(FIRSTDIFF_TESTS "Build the tests" ON)
option(FIRSTDIFF_STATIC "Link everything but glibc into the program" ON)
option(FIRSTDIFF_SANITIZE "Build with ASan and UBSan" OFF)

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
  # Paths count from the checkout, so that one checkout's results serve another.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# Generated values and rounding must have the same bits everywhere, so no implicit FMA.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    -fno-math-errno -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # A char is signed, as on x86-64. GCC's notes on the calling convention concern code from GCC 9.
  add_compile_options(-fsigned-char -Wno-psabi)
endif()
if(NOT FIRSTDIFF_SANITIZE)
  # The same objects go into the program and into the core library, which exports only its C functions.
  add_compile_options(-fPIC -fno-semantic-interposition)
endif()
if(FIRSTDIFF_SANITIZE)
  # GCC leaves the conversion of an out-of-range float to an integer out of "undefined".
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
  # UBSan's tables hold over a million addresses, which each process would otherwise relocate.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
elseif(FIRSTDIFF_STATIC)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/Dependencies.cmake)

# Gives TARGET the source file that cmake/SCRIPT.cmake writes from the list FILES. The script's other
# variables follow, as -DNAME=VALUE.
function(firstdiff_embed target script files)
  set(script ${PROJECT_SOURCE_DIR}/cmake/${script}.cmake)
  add_custom_command(OUTPUT embedded_files.cpp
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=embedded_files.cpp ${ARGN} -P ${script}
    DEPENDS ${files} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE embedded_files.cpp)
  set_source_files_properties(embedded_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Each folder links only to those before it.
add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(kernels)
add_subdirectory(capture)
add_subdirectory(compare)
add_subdirectory(tools)
add_subdirectory(cli)
if(FIRSTDIFF_SANITIZE)
  # The tests spend most of their time in the arithmetic, which is slow unless it is inlined.
  target_compile_options(firstdiff_kernels PRIVATE -O1)
endif()

if(SKBUILD)
  # In a wheel, the program and the core library lie within the Python package.
  install(TARGETS firstdiff firstdiff_core DESTINATION firstdiff/bin)
else()
  include(GNUInstallDirs)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/firstdiff TYPE BIN)
  if(TARGET firstdiff_core)
    # The Python package looks for it beside the program.
    install(PROGRAMS $<TARGET_FILE:firstdiff_core> TYPE BIN)
  endif()
  install(FILES README.md TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
endif()

if(FIRSTDIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(FIRSTDIFF_STATIC AND NOT FIRSTDIFF_SANITIZE)
    add_test(NAME needs_only_glibc
             COMMAND ${PROJECT_SOURCE_DIR}/tests/needs_only_glibc.sh ${PROJECT_BINARY_DIR}/firstdiff)
    add_test(NAME core_needs_only_glibc
             COMMAND ${PROJECT_SOURCE_DIR}/tests/needs_only_glibc.sh $<TARGET_FILE:firstdiff_core>)
  endif()
endif()
