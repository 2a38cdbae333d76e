# Writes OUTPUT, the machine code that PTXAS makes of the file PTX for ARCHITECTURE, as a zstd frame.
# CACHE_FOLDER keeps each result under a hash of all that it depends on.
execute_process(COMMAND ${PTXAS} --version OUTPUT_VARIABLE version COMMAND_ERROR_IS_FATAL ANY)
file(SHA256 ${PTX} ptx_hash)
file(SHA256 ${CMAKE_CURRENT_LIST_FILE} script_hash)
string(SHA256 key "${version} ${ARCHITECTURE} ${ptx_hash} ${script_hash}")
set(cached ${CACHE_FOLDER}/${key}.zst)

if(NOT EXISTS ${cached})
  # The options are ptxas's defaults, which are also the driver's. Neither fuses a multiplication
  # with an addition, because clang gives each of them an explicit rounding mode.
  execute_process(COMMAND ${PTXAS} -arch=sm_${ARCHITECTURE} ${PTX} -o ${OUTPUT}.cubin COMMAND_ERROR_IS_FATAL ANY)
  # Another build may be reading the folder, so the file gets its name only when it is whole.
  string(RANDOM LENGTH 16 suffix)
  file(MAKE_DIRECTORY ${CACHE_FOLDER})
  file(ARCHIVE_CREATE OUTPUT ${cached}.${suffix} PATHS ${OUTPUT}.cubin FORMAT raw COMPRESSION Zstd COMPRESSION_LEVEL 9)
  file(RENAME ${cached}.${suffix} ${cached})
  file(REMOVE ${OUTPUT}.cubin)
endif()
file(COPY_FILE ${cached} ${OUTPUT})
