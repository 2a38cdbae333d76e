file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_base STATIC ${sources})
target_link_libraries(firstdiff_base PUBLIC dep::boost dep::fmt Threads::Threads)

# This file must be the first to include fmt, so it cannot share a unit with others.
set_source_files_properties(text.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
