# Our GPU kernels, as PTX 6.3 for sm_35 (CUDA 10.0, driver 410, K80), which nvcc 13 cannot target.
# clang compiles them without any CUDA header; the toolkit supplies only libdevice, for exp and erf.
option(FIRSTDIFF_CUDA "Build the CUDA back end if clang and libdevice are found" ON)
find_program(FIRSTDIFF_CLANG NAMES clang++ clang++-18 clang++-14)
find_program(FIRSTDIFF_NVCC nvcc)
if(FIRSTDIFF_NVCC)
  file(REAL_PATH ${FIRSTDIFF_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
endif()
find_file(FIRSTDIFF_LIBDEVICE libdevice.10.bc
  HINTS ENV CUDA_HOME ENV CUDA_PATH ${nvcc_folder}/.. ENV CONDA_PREFIX
  PATHS /usr/local/cuda /opt/cuda /usr/lib/cuda /usr/lib/nvidia-cuda-toolkit
  PATH_SUFFIXES nvvm/libdevice libdevice)

if(FIRSTDIFF_CUDA AND FIRSTDIFF_CLANG AND FIRSTDIFF_LIBDEVICE)
  set(FIRSTDIFF_HAS_CUDA 1)
else()
  set(FIRSTDIFF_HAS_CUDA 0)
  message(NOTICE "firstdiff: building for the CPU alone. The CUDA back end needs clang++ and a CUDA "
                 "toolkit's libdevice.10.bc (set CUDA_HOME, or -DFIRSTDIFF_LIBDEVICE=FILE).")
endif()

# The driver takes seconds to compile a module's PTX, so ptxas does that here for some GPUs. Each
# architecture adds about a minute of CPU time to a first build.
set(FIRSTDIFF_GPU_ARCHITECTURES 80 90 CACHE STRING "The compute capabilities that get machine code")
find_program(FIRSTDIFF_PTXAS ptxas
  HINTS ENV CUDA_HOME ENV CUDA_PATH ${nvcc_folder}/.. ENV CONDA_PREFIX
  PATHS /usr/local/cuda /opt/cuda
  PATH_SUFFIXES bin)
set(ptxas_help "")
if(FIRSTDIFF_HAS_CUDA AND FIRSTDIFF_PTXAS)
  execute_process(COMMAND ${FIRSTDIFF_PTXAS} --help OUTPUT_VARIABLE ptxas_help COMMAND_ERROR_IS_FATAL ANY)
endif()
set(gpu_architectures "")
foreach(architecture IN LISTS FIRSTDIFF_GPU_ARCHITECTURES)
  if(NOT architecture MATCHES "^[0-9]+$" OR architecture LESS 70)
    message(FATAL_ERROR "FIRSTDIFF_GPU_ARCHITECTURES takes numbers from 70 on, as in \"80;90\", not ${architecture}")
  elseif(ptxas_help MATCHES "'sm_${architecture}'")
    list(APPEND gpu_architectures ${architecture})
  elseif(FIRSTDIFF_HAS_CUDA)
    message(NOTICE "firstdiff: found no ptxas that knows sm_${architecture}. On such a GPU, the driver will "
                   "compile the kernels during the first run.")
  endif()
endforeach()

# ccache does not know ptxas. Where checkouts share ccache's results, they share this folder too.
if(NOT CCACHE)
  set(machine_code_cache ${PROJECT_BINARY_DIR}/machine-code)
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(machine_code_cache $ENV{XDG_CACHE_HOME}/firstdiff-dev/machine-code)
else()
  set(machine_code_cache $ENV{HOME}/.cache/firstdiff-dev/machine-code)
endif()

# Compiles SOURCE to the module NAME, with further compiler flags after them.
function(firstdiff_add_ptx name source)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  add_custom_command(OUTPUT ${ptx}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${FIRSTDIFF_CLANG}
            -x cuda -std=c++20 -O2 -S --cuda-device-only --cuda-gpu-arch=sm_35
            --cuda-path=no-toolkit -nocudainc -nocudalib
            -ffp-contract=off -fno-math-errno -fgpu-inline-threshold=600 -Wall
            -Xclang -target-feature -Xclang +ptx63
            -Xclang -mlink-builtin-bitcode -Xclang ${FIRSTDIFF_LIBDEVICE}
            -I${PROJECT_SOURCE_DIR} ${ARGN} -MD -MF ${ptx}.d ${source} -o ${ptx}
    DEPENDS ${source}
    DEPFILE ${ptx}.d
    COMMENT "Building PTX module ${name}"
    VERBATIM)
  set_property(DIRECTORY APPEND PROPERTY FIRSTDIFF_PTX_FILES ${ptx})

  set(script ${PROJECT_SOURCE_DIR}/cmake/MachineCode.cmake)
  foreach(architecture IN LISTS gpu_architectures)
    set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.sm_${architecture}.zst)
    add_custom_command(OUTPUT ${image}
      COMMAND ${CMAKE_COMMAND} -DPTXAS=${FIRSTDIFF_PTXAS} -DPTX=${ptx} -DARCHITECTURE=${architecture}
              -DCACHE_FOLDER=${machine_code_cache} -DOUTPUT=${image} -P ${script}
      DEPENDS ${ptx} ${script} ${FIRSTDIFF_PTXAS}
      COMMENT "Building machine code of ${name} for sm_${architecture}"
      VERBATIM)
    set_property(DIRECTORY APPEND PROPERTY FIRSTDIFF_PTX_FILES ${image})
  endforeach()
endfunction()
