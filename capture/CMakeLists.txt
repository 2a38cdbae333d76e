file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_capture STATIC ${sources})
target_link_libraries(firstdiff_capture PUBLIC firstdiff_kernels PRIVATE dep::json)
target_compile_definitions(firstdiff_capture PUBLIC FIRSTDIFF_VERSION="${PROJECT_VERSION}")

# The program brings the Python package along, so that a replay installs nothing.
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/*.py
     ${PROJECT_SOURCE_DIR}/python/*.tsv)
firstdiff_embed(firstdiff_capture EmbedFiles "${python_files}" -DFOLDER=${PROJECT_SOURCE_DIR}/python
                -DHEADER=capture/pytorch/python_process.h -DFUNCTION=firstdiff::pytorch::embedded_python)
