file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_compare STATIC ${sources})
target_link_libraries(firstdiff_compare PUBLIC firstdiff_capture PRIVATE dep::json)
