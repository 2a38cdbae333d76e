file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_compare STATIC ${sources})
target_link_libraries(firstdiff_compare PUBLIC firstdiff_capture PRIVATE dep::json)

# The HTML report's own files.
set(page_files body.html page.css basics.js layer_chart.js chart.js difference_chart.js picker.js
    heat_map.js histogram.js layer.js main.js)
list(TRANSFORM page_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/report/page/)
firstdiff_embed(firstdiff_compare EmbedPage "${page_files}")
