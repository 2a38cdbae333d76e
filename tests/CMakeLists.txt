find_package(GTest REQUIRED)
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(firstdiff_test_support STATIC ${support})
target_link_libraries(firstdiff_test_support PUBLIC firstdiff_tools GTest::gtest_main)

# These run on the CPU in one program and on a GPU in the other.
file(GLOB_RECURSE on_every_backend CONFIGURE_DEPENDS *_backend_test.cpp)
add_library(firstdiff_backend_tests OBJECT ${on_every_backend})
target_link_libraries(firstdiff_backend_tests PUBLIC firstdiff_test_support)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     base/*.cpp formats/*.cpp kernels/*.cpp capture/*.cpp compare/*.cpp tools/*.cpp)
list(REMOVE_ITEM sources ${on_every_backend})
add_executable(firstdiff_tests ${sources})
target_link_libraries(firstdiff_tests PRIVATE firstdiff_backend_tests dep::hdf5 dep::json dep::xtensor)
add_test(NAME unit COMMAND firstdiff_tests)

# One program, to be copied to a machine with a GPU. Without a GPU it exits with 77.
if(FIRSTDIFF_CUDA AND NOT FIRSTDIFF_SANITIZE)
  file(GLOB sources CONFIGURE_DEPENDS gpu/*.cpp)
  add_executable(firstdiff_gpu_tests ${sources})
  target_link_libraries(firstdiff_gpu_tests PRIVATE firstdiff_backend_tests)
  add_test(NAME gpu COMMAND firstdiff_gpu_tests)
  set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

# The program with faults beneath it, for tests/cli.
add_executable(firstdiff_faulty cli/faulty_main.cpp)
target_link_libraries(firstdiff_faulty PRIVATE firstdiff_cli firstdiff_test_support)
add_library(named_version MODULE cli/named_version.cpp)
set_target_properties(named_version PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
target_link_libraries(named_version PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(firstdiff_faulty named_version)

add_subdirectory(standins)
add_subdirectory(sweep)

# scripts/fuzz builds these with clang. They are compiled here too, so that the linters see them.
if(NOT FIRSTDIFF_SANITIZE)
  file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(firstdiff_fuzz_targets OBJECT ${sources})
  target_include_directories(firstdiff_fuzz_targets SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/formats/generated)
  target_link_libraries(firstdiff_fuzz_targets PRIVATE firstdiff_kernels)
endif()
