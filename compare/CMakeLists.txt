file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_compare STATIC ${sources})
target_link_libraries(firstdiff_compare PUBLIC firstdiff_capture PRIVATE dep::json)

# The HTML report's own files.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/report/page)
set(page_scripts basics.js chart.js picker.js heat_map.js histogram.js layer.js main.js)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
add_custom_command(OUTPUT embedded_page.cpp
  COMMAND ${CMAKE_COMMAND} "-DSCRIPTS=${page_scripts}" -DFOLDER=${page} -DOUTPUT=embedded_page.cpp
          -P ${script}
  DEPENDS ${page_files} ${script}
  VERBATIM)
target_sources(firstdiff_compare PRIVATE embedded_page.cpp)
set_source_files_properties(embedded_page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
