include(${PROJECT_SOURCE_DIR}/cmake/Ptx.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_kernels STATIC ${sources})
target_link_libraries(firstdiff_kernels PUBLIC firstdiff_formats PRIVATE dep::openblas dep::zstd)
target_compile_definitions(firstdiff_kernels PUBLIC FIRSTDIFF_HAS_CUDA=${FIRSTDIFF_HAS_CUDA})
target_include_directories(firstdiff_kernels SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# A file in ops/ joins the catalog, and becomes a PTX module, just by being there.
file(GLOB op_files CONFIGURE_DEPENDS ops/*.cpp)
foreach(file IN LISTS op_files)
  cmake_path(GET file STEM op)
  string(APPEND declarations "namespace ops::${op} { std::vector<OpDefinition> definitions(); }\n")
  string(APPEND functions "ops::${op}::definitions, ")
  if(FIRSTDIFF_HAS_CUDA)
    firstdiff_add_ptx(${op} ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/op_kernels.cu
                      -DFIRSTDIFF_OP=${op} "-DFIRSTDIFF_OP_FILE=\"kernels/ops/${op}.cpp\"")
  endif()
endforeach()
file(CONFIGURE OUTPUT op_files.h CONTENT
  "#pragma once\nnamespace firstdiff {\n@declarations@constexpr std::array kOpFiles{@functions@};\n}\n")

if(FIRSTDIFF_HAS_CUDA)
  firstdiff_add_ptx(tensor_kernels ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/tensor_kernels.cu)
  firstdiff_add_ptx(guard_kernels ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/guard_kernels.cu)
  firstdiff_add_ptx(copy_kernels ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/copy_kernels.cu)
  firstdiff_add_ptx(health_kernels ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/health_kernels.cu)
  firstdiff_add_ptx(tensor_core_kernels ${CMAKE_CURRENT_SOURCE_DIR}/cuda/gpu_kernels/tensor_core_kernels.cu
                    --no-cuda-gpu-arch=sm_35 --cuda-gpu-arch=sm_70)
endif()
get_property(ptx_files DIRECTORY PROPERTY FIRSTDIFF_PTX_FILES)
firstdiff_embed(firstdiff_kernels EmbedPtx "${ptx_files}")
