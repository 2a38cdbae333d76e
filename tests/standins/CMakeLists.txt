# Libraries that stand where NVIDIA's would. Each is built into a folder of its own under
# build/standins/, with the name of the real one.
set(STANDINS ${PROJECT_BINARY_DIR}/standins)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_SKIP_BUILD_RPATH ON)
add_custom_target(firstdiff_standins ALL)

function(standin target folder file)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${STANDINS}/${folder} OUTPUT_NAME ${file} PREFIX "" SUFFIX ""
    UNITY_BUILD OFF)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -Wl,--exclude-libs,ALL)
  add_dependencies(firstdiff_standins ${target})
endfunction()

standin(standin_faulty_cudnn faulty libcudnn.so.9 faulty_cudnn.cpp forwarded_cudnn.cpp)

# Python loads this one too, and has no sanitizer runtime.
standin(standin_cupti cupti libcupti.so.13 hollow_cupti.cpp)
target_compile_options(standin_cupti PRIVATE -fno-sanitize=all)
target_link_options(standin_cupti PRIVATE -fno-sanitize=all)

# Two releases of libraries that only load each other and tell their versions.
foreach(minor 1 2)
  standin(standin_cudnn_${minor} release${minor} libcudnn.so.9 hollow_cudnn.cpp)
  standin(standin_graph_${minor} release${minor} libcudnn_graph.so.9 hollow_part.cpp)
  standin(standin_lt_${minor} release${minor} libcublasLt.so.13 hollow_part.cpp)
  standin(standin_cublas_${minor} release${minor} libcublas.so.13 hollow_cublas.cpp)
  target_compile_definitions(standin_cudnn_${minor} PRIVATE MINOR=${minor})
  target_compile_definitions(standin_graph_${minor} PRIVATE
                             MAJOR=9 MINOR=${minor} GET_PROPERTY=cudnnGetProperty)
  target_compile_definitions(standin_lt_${minor} PRIVATE
                             MAJOR=13 MINOR=${minor} GET_PROPERTY=cublasLtGetProperty)
  target_link_libraries(standin_cublas_${minor} PRIVATE standin_lt_${minor})
endforeach()

add_executable(firstdiff_load_stack load_stack.cpp)
set_target_properties(firstdiff_load_stack PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${STANDINS})
target_link_libraries(firstdiff_load_stack PRIVATE firstdiff_kernels)
add_dependencies(firstdiff_standins firstdiff_load_stack)

# Only scripts/check_real_stacks builds this.
add_executable(firstdiff_probe_stack EXCLUDE_FROM_ALL probe_main.cpp)
set_target_properties(firstdiff_probe_stack PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${STANDINS})
target_link_libraries(firstdiff_probe_stack PRIVATE firstdiff_capture)

if(FIRSTDIFF_CUDA)
  add_subdirectory(strict)
endif()

add_dependencies(firstdiff_tests firstdiff_standins)

# cudnn_graph.h marks cuDNN 9, whose headers have every constant that the check names.
find_path(FIRSTDIFF_NVIDIA_HEADERS cudnn_graph.h HINTS ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES include)
if(EXISTS ${FIRSTDIFF_NVIDIA_HEADERS}/cublasLt.h AND EXISTS ${FIRSTDIFF_NVIDIA_HEADERS}/cuda.h)
  add_library(firstdiff_abi_check OBJECT abi_check.cpp)
  target_include_directories(firstdiff_abi_check SYSTEM PRIVATE ${FIRSTDIFF_NVIDIA_HEADERS})
  target_link_libraries(firstdiff_abi_check PRIVATE dep::fmt)
  add_dependencies(firstdiff_standins firstdiff_abi_check)
  find_path(FIRSTDIFF_CUPTI_HEADERS cupti_callbacks.h NO_DEFAULT_PATH
            PATHS ${FIRSTDIFF_NVIDIA_HEADERS} ${FIRSTDIFF_NVIDIA_HEADERS}/../extras/CUPTI/include)
  if(FIRSTDIFF_CUPTI_HEADERS)
    target_sources(firstdiff_abi_check PRIVATE cupti_abi_check.cpp)
    target_include_directories(firstdiff_abi_check SYSTEM PRIVATE ${FIRSTDIFF_CUPTI_HEADERS})
  endif()
endif()
