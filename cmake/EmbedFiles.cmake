# Writes OUTPUT, a source file that defines FUNCTION of HEADER. That returns the texts of FILES, by
# their paths from FOLDER.
file(WRITE ${OUTPUT} "#include \"${HEADER}\"\n"
     "std::map<std::string, std::string> ${FUNCTION}() {\nreturn {\n")
foreach(file IN LISTS FILES)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${FOLDER} OUTPUT_VARIABLE name)
  file(READ ${file} source)
  file(APPEND ${OUTPUT} "{\"${name}\", R\"embedded(${source})embedded\"},\n")
endforeach()
file(APPEND ${OUTPUT} "};\n}\n")
