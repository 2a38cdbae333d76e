file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|core_library).cpp$")
add_library(firstdiff_cli STATIC ${sources})
target_link_libraries(firstdiff_cli PUBLIC firstdiff_tools PRIVATE dep::cli11)
# CLI11 takes long to optimise. With -O0, the whole program would get its copies of std::string.
target_compile_options(firstdiff_cli PRIVATE -O1)

add_executable(firstdiff main.cpp)
target_link_libraries(firstdiff PRIVATE firstdiff_cli)

# The core, which runs in the user's process. It is linked to the archives by their files, because it
# must not get HDF5 or protobuf, which start themselves when they are loaded. The linker drops the
# code that would call them. Python cannot load a library that was built with the sanitizers.
if(NOT FIRSTDIFF_SANITIZE)
  add_library(firstdiff_core MODULE core_library.cpp)
  set_target_properties(firstdiff_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  foreach(folder IN ITEMS capture kernels formats)
    target_link_libraries(firstdiff_core PRIVATE $<TARGET_FILE:firstdiff_${folder}>)
    add_dependencies(firstdiff_core firstdiff_${folder})
  endforeach()
  target_link_libraries(firstdiff_core PRIVATE
    firstdiff_base dep::json dep::openblas dep::zstd dep::zlib ${CMAKE_DL_LIBS})
  target_link_options(firstdiff_core PRIVATE
    -Wl,-z,defs -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/core_library.map)
  add_dependencies(firstdiff firstdiff_core)
endif()
