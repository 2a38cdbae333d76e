# The parsers under libFuzzer. A project of its own, since all of it must be built by clang with
# coverage counters; scripts/fuzz builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(firstdiff_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(FIRSTDIFF_CUDA OFF CACHE BOOL "")
set(FIRSTDIFF_TESTS OFF CACHE BOOL "")
set(FIRSTDIFF_SANITIZE ON CACHE BOOL "")
add_compile_options(-fsanitize=fuzzer-no-link)
add_subdirectory(../.. firstdiff EXCLUDE_FROM_ALL)

add_executable(firstdiff_fuzz mutators.cpp targets.cpp)
target_include_directories(firstdiff_fuzz PRIVATE ../..)
target_include_directories(firstdiff_fuzz SYSTEM PRIVATE
                           ${PROJECT_BINARY_DIR}/firstdiff/formats/generated)
target_compile_definitions(firstdiff_fuzz PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(firstdiff_fuzz PRIVATE -fsanitize=address,undefined)
target_link_options(firstdiff_fuzz PRIVATE -fsanitize=address,undefined,fuzzer)
target_link_libraries(firstdiff_fuzz PRIVATE firstdiff_kernels)
