# Writes OUTPUT, a source file that defines page_parts() from FILES: the body, the style, and the scripts
# in their order. The page's Content-Security-Policy admits the style and the script by their hashes.

function(sha256_in_base64 result text)
  set(alphabet "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  set(encoded "")
  foreach(start RANGE 0 63 3)  # Three hexadecimal digits make two letters.
    string(SUBSTRING "${hex}00" ${start} 3 digits)
    foreach(part IN ITEMS "0x${digits} >> 6" "0x${digits} & 63")
      math(EXPR index "${part}")
      string(SUBSTRING "${alphabet}" ${index} 1 letter)
      string(APPEND encoded "${letter}")
    endforeach()
  endforeach()
  string(SUBSTRING "${encoded}" 0 43 encoded)
  set(${result} "${encoded}=" PARENT_SCOPE)
endfunction()

list(POP_FRONT FILES body_file style_file)
file(READ ${body_file} body)
file(READ ${style_file} style)
set(script "")
foreach(file IN LISTS FILES)
  file(READ ${file} source)
  string(APPEND script "${source}\n")
endforeach()
sha256_in_base64(style_hash "${style}")
sha256_in_base64(script_hash "${script}")

file(WRITE ${OUTPUT} "#include \"compare/report/page.h\"\n"
     "firstdiff::PageParts firstdiff::page_parts() {\nreturn {\n")
foreach(part IN ITEMS body style style_hash script script_hash)
  file(APPEND ${OUTPUT} ".${part} = R\"page(${${part}})page\",\n")
endforeach()
file(APPEND ${OUTPUT} "};\n}\n")
