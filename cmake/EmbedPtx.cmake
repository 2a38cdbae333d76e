# Writes OUTPUT, a source file that defines embedded_ptx() over FILES.
file(WRITE ${OUTPUT} "#include \"kernels/cuda/gpu_kernels/ptx.h\"\n"
                     "const char* firstdiff::embedded_ptx([[maybe_unused]] std::string_view name) {\n")
foreach(file IN LISTS FILES)
  cmake_path(GET file STEM name)
  file(READ ${file} ptx)
  file(APPEND ${OUTPUT} "if (name == \"${name}\") return R\"ptx(${ptx})ptx\";\n")
endforeach()
file(APPEND ${OUTPUT} "return nullptr;\n}\n")
