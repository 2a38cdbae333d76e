file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(firstdiff_cli STATIC ${sources})
target_link_libraries(firstdiff_cli PUBLIC firstdiff_compare PRIVATE dep::cli11)
# Parsing a command line needs no speed, and CLI11 takes long to optimise.
target_compile_options(firstdiff_cli PRIVATE -O0)

add_executable(firstdiff main.cpp)
target_link_libraries(firstdiff PRIVATE firstdiff_cli)
