# Writes OUTPUT, a source file that defines embedded_python() over FILES, which lie in FOLDER.
file(WRITE ${OUTPUT} "#include \"capture/pytorch/python_process.h\"\n"
     "std::map<std::string, std::string> firstdiff::pytorch::embedded_python() {\nreturn {\n")
foreach(file IN LISTS FILES)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${FOLDER} OUTPUT_VARIABLE name)
  file(READ ${file} source)
  file(APPEND ${OUTPUT} "{\"${name}\", R\"python(${source})python\"},\n")
endforeach()
file(APPEND ${OUTPUT} "};\n}\n")
