file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_formats STATIC ${sources})
target_link_libraries(firstdiff_formats
  PUBLIC dep::fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE dep::hdf5 dep::zstd dep::minizip dep::protobuf dep::json dep::xtensor)
