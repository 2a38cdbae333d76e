# Writes OUTPUT, a source file that defines embedded_ptx() and embedded_images() over FILES. Those
# are named MODULE.ptx and MODULE.sm_ARCHITECTURE.zst.
set(ptx_files ${FILES})
list(FILTER ptx_files INCLUDE REGEX "\\.ptx$")
set(image_files ${FILES})
list(FILTER image_files INCLUDE REGEX "\\.zst$")

file(WRITE ${OUTPUT} "#include \"kernels/cuda/driver/machine_code.h\"\n"
                     "#include \"kernels/cuda/gpu_kernels/ptx.h\"\n"
                     "const char* firstdiff::embedded_ptx([[maybe_unused]] std::string_view name) {\n")
foreach(file IN LISTS ptx_files)
  cmake_path(GET file STEM name)
  file(READ ${file} ptx)
  file(APPEND ${OUTPUT} "if (name == \"${name}\") return R\"ptx(// ${name}\n${ptx})ptx\";\n")
endforeach()
file(APPEND ${OUTPUT} "return nullptr;\n}\n"
                      "std::vector<firstdiff::GpuImage> firstdiff::embedded_images() {\nreturn {\n")
foreach(file IN LISTS image_files)
  cmake_path(GET file STEM name)
  string(REGEX REPLACE ".*\\.sm_([0-9]+)\\.zst$" "\\1" architecture ${file})
  file(SIZE ${file} size)
  file(READ ${file} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${digits})
  file(APPEND ${OUTPUT} "{\"${name}\", ${architecture}, {\"${bytes}\", ${size}}},\n")
endforeach()
file(APPEND ${OUTPUT} "};\n}\n")
