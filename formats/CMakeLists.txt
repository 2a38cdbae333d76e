# ONNX ships no static archive, so its classes are generated here, for protobuf's lite runtime.
# Debian and Ubuntu keep onnx.proto among the headers; conda-forge also has it in the Python package.
find_program(FIRSTDIFF_PROTOC protoc HINTS ${FIRSTDIFF_protobuf_INCLUDE}/../bin REQUIRED)
file(GLOB python_packages ${FIRSTDIFF_protobuf_INCLUDE}/../lib/python3*/site-packages)
find_file(FIRSTDIFF_ONNX_PROTO onnx/onnx.proto PATHS ${python_packages} REQUIRED)

# Packages give the lite option never, once or twice, and protoc wants it once.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(READ ${FIRSTDIFF_ONNX_PROTO} schema)
string(REGEX REPLACE "option optimize_for[^;]*;" "" schema "${schema}")
file(CONFIGURE OUTPUT ${generated}/onnx_lite.proto
     CONTENT "@schema@\noption optimize_for = LITE_RUNTIME;\n" @ONLY)
add_custom_command(
  OUTPUT ${generated}/onnx_lite.pb.cc ${generated}/onnx_lite.pb.h
  COMMAND ${FIRSTDIFF_PROTOC} --cpp_out=${generated} -I${generated} ${generated}/onnx_lite.proto
  DEPENDS ${generated}/onnx_lite.proto)
set_source_files_properties(${generated}/onnx_lite.pb.cc PROPERTIES
                            COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)

# Protobuf 22 and later, which conda-forge has, calls Abseil from its headers.
file(STRINGS ${FIRSTDIFF_protobuf_INCLUDE}/google/protobuf/message_lite.h abseil REGEX "absl/")
if(abseil)
  find_package(protobuf CONFIG REQUIRED)
  set(protobuf_runtime protobuf::libprotobuf-lite)
else()
  set(protobuf_runtime dep::protobuf)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_onnx_classes STATIC ${generated}/onnx_lite.pb.cc)
target_link_libraries(firstdiff_onnx_classes PUBLIC ${protobuf_runtime})
add_library(firstdiff_formats STATIC ${sources})
target_include_directories(firstdiff_formats SYSTEM PRIVATE ${generated})
target_link_libraries(firstdiff_formats
  PUBLIC firstdiff_base dep::json ${CMAKE_DL_LIBS}
  PRIVATE dep::hdf5 dep::zstd dep::minizip dep::zlib firstdiff_onnx_classes dep::xtensor)
