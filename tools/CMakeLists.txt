file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(firstdiff_tools STATIC ${sources})
target_link_libraries(firstdiff_tools PUBLIC firstdiff_compare PRIVATE dep::json)

# What `doctor` runs.
file(GLOB samples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/samples/*.json)
firstdiff_embed(firstdiff_tools EmbedFiles "${samples}" -DFOLDER=${PROJECT_SOURCE_DIR}/samples
                -DHEADER=tools/doctor/models.h -DFUNCTION=firstdiff::embedded_samples)
