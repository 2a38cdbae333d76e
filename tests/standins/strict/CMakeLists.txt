# A driver, and each era of cuBLAS and cuDNN, in folders of build/standins/strict/.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(strict_cublas OBJECT cublas.cpp)
add_library(strict_cublas_lt OBJECT cublas_lt.cpp)
add_library(strict_cudnn OBJECT cudnn.cpp cudnn_convolution.cpp real_planner.cpp)
add_library(strict_cudnn_graph OBJECT cudnn_graph.cpp graph_interpreter.cpp)

standin(strict_driver strict/driver libcuda.so.1
        driver.cpp driver_compiling.cpp driver_kernels.cpp driver_memory.cpp)
target_compile_options(strict_driver PRIVATE -O1)  # Its kernels go through all of a card's memory.
standin(strict_nvml strict/nvml libnvidia-ml.so.1 nvml.cpp)

function(strict_library library version cuda file family)
  standin(${library}_${version} strict/${family}-${version} ${file} release.cpp)
  string(REPLACE . , numbers ${version})
  target_compile_definitions(${library}_${version} PRIVATE RELEASE=${numbers},${cuda})
  target_link_libraries(${library}_${version} PRIVATE ${library})
endfunction()

function(strict_cublas version cuda soversion)
  strict_library(strict_cublas ${version} ${cuda} libcublas.so.${soversion} cublas)
  if(cuda GREATER 10000)
    target_compile_definitions(strict_cublas_${version} PRIVATE HAS_CUBLAS_CUDART_VERSION)
    strict_library(strict_cublas_lt ${version} ${cuda} libcublasLt.so.${soversion} cublas)
  endif()
endfunction()

strict_cublas(10.0.0 10000 10.0)
strict_cublas(10.2.2 10020 10)
strict_cublas(11.2.0 11000 11)
strict_cublas(11.11.3 11080 11)
strict_cublas(12.1.3 12000 12)
strict_cublas(13.0.0 13000 13)

strict_library(strict_cudnn 7.6.5 10000 libcudnn.so.7 cudnn)
strict_library(strict_cudnn 8.0.5 11000 libcudnn.so.8 cudnn)
strict_library(strict_cudnn 8.9.7 11080 libcudnn.so.8 cudnn)
strict_library(strict_cudnn 9.12.0 13000 libcudnn.so.9 cudnn)
strict_library(strict_cudnn 9.19.0 13010 libcudnn.so.9 cudnn)
foreach(version 9.12.0 9.19.0)
  target_compile_definitions(strict_cudnn_${version} PRIVATE HAS_CUDNN_LAST_ERROR)
endforeach()
foreach(version 8.0.5 8.9.7 9.12.0 9.19.0)
  target_link_libraries(strict_cudnn_${version} PRIVATE strict_cudnn_graph)
endforeach()

standin(strict_part strict part.so part.cpp)
set_target_properties(strict_part PROPERTIES NO_SONAME ON)
foreach(cudnn strict_cudnn_8.0.5 strict_cudnn_8.9.7)
  add_dependencies(${cudnn} strict_part)
  foreach(part ops_infer ops_train cnn_infer cnn_train)
    add_custom_command(TARGET ${cudnn} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:strict_part>
              $<TARGET_FILE_DIR:${cudnn}>/libcudnn_${part}.so.8)
  endforeach()
endforeach()
