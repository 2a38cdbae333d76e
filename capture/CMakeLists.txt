file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_capture STATIC ${sources})
target_link_libraries(firstdiff_capture PUBLIC firstdiff_kernels)
target_compile_definitions(firstdiff_capture PUBLIC FIRSTDIFF_VERSION="${PROJECT_VERSION}")
