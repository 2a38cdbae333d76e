file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_kernels STATIC ${sources})
target_link_libraries(firstdiff_kernels PUBLIC firstdiff_formats PRIVATE dep::openblas)
target_compile_definitions(firstdiff_kernels PRIVATE FIRSTDIFF_HAS_CUDA=1)
