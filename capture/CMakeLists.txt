file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_capture STATIC ${sources})
target_link_libraries(firstdiff_capture PUBLIC firstdiff_kernels PRIVATE dep::json)
target_compile_definitions(firstdiff_capture PUBLIC FIRSTDIFF_VERSION="${PROJECT_VERSION}")

# The program brings the Python package along, so that a replay installs nothing.
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/*.py)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedPython.cmake)
add_custom_command(OUTPUT embedded_python.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${python_files}" -DFOLDER=${PROJECT_SOURCE_DIR}/python
          -DOUTPUT=embedded_python.cpp -P ${script}
  DEPENDS ${python_files} ${script}
  VERBATIM)
target_sources(firstdiff_capture PRIVATE embedded_python.cpp)
set_source_files_properties(embedded_python.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
