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
endfunction()
