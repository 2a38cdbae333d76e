find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS formats/*.cpp kernels/*.cpp capture/*.cpp compare/*.cpp)
add_executable(firstdiff_tests ${sources} ${support})
target_link_libraries(firstdiff_tests PRIVATE firstdiff_capture dep::hdf5 dep::json GTest::gtest_main)
target_compile_options(firstdiff_tests PRIVATE -O0)
add_test(NAME unit COMMAND firstdiff_tests)

add_subdirectory(standins)
