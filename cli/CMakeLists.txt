file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(firstdiff_cli STATIC ${sources})
target_link_libraries(firstdiff_cli PUBLIC firstdiff_tools PRIVATE dep::cli11)
# CLI11 takes long to optimise. With -O0, the whole program would get its copies of std::string.
target_compile_options(firstdiff_cli PRIVATE -O1)

add_executable(firstdiff main.cpp)
target_link_libraries(firstdiff PRIVATE firstdiff_cli)
