# The referee's false alarms and missed faults, on the CPU or a GPU (docs/rates.md).
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(firstdiff_sweep ${sources})
target_link_libraries(firstdiff_sweep PRIVATE firstdiff_test_support)
target_compile_options(firstdiff_sweep PRIVATE -O1)
if(NOT FIRSTDIFF_SANITIZE)
  add_test(NAME false_alarms COMMAND firstdiff_sweep alarms cpu 400)
  add_test(NAME found_faults COMMAND firstdiff_sweep faults cpu 150)
endif()
