# Third-party libraries, as interface targets. Static archives come first, so that the program
# needs only glibc; where there is no archive the shared library serves.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)
find_package(Threads REQUIRED)

# firstdiff_dependency(TARGET HEADER file [SUFFIXES dir...] [LIBRARIES name|alternative...])
function(firstdiff_dependency target)
  cmake_parse_arguments(ARG "" "HEADER" "SUFFIXES;LIBRARIES" ${ARGN})
  add_library(dep::${target} INTERFACE IMPORTED GLOBAL)
  find_path(FIRSTDIFF_${target}_INCLUDE ${ARG_HEADER} PATH_SUFFIXES ${ARG_SUFFIXES} REQUIRED)
  target_include_directories(dep::${target} INTERFACE ${FIRSTDIFF_${target}_INCLUDE})
  foreach(alternatives IN LISTS ARG_LIBRARIES)
    string(REPLACE "|" ";" names ${alternatives})
    list(GET names 0 name)
    find_library(FIRSTDIFF_${name}_LIBRARY NAMES ${names} REQUIRED)
    target_link_libraries(dep::${target} INTERFACE ${FIRSTDIFF_${name}_LIBRARY})
  endforeach()
endfunction()

# FindHDF5's static list names shared curl and crypto, which only the S3 driver needs.
firstdiff_dependency(hdf5 HEADER H5Cpp.h SUFFIXES hdf5/serial
                     LIBRARIES "hdf5_serial_cpp|hdf5_cpp" "hdf5_serial|hdf5" sz aec z)
firstdiff_dependency(zstd HEADER zstd.h LIBRARIES zstd)
firstdiff_dependency(zlib HEADER zlib.h LIBRARIES z)
firstdiff_dependency(protobuf HEADER google/protobuf/message_lite.h LIBRARIES protobuf-lite)
firstdiff_dependency(openblas HEADER cblas.h SUFFIXES openblas-pthread openblas LIBRARIES openblas)
firstdiff_dependency(fmt HEADER fmt/core.h)
firstdiff_dependency(json HEADER nlohmann/json.hpp)
firstdiff_dependency(cli11 HEADER CLI/CLI.hpp)
firstdiff_dependency(xtensor HEADER xtensor.hpp)
