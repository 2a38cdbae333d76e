#include "cli/tools.h"

// One row for each tool, in the order of --help. tools/NAME/command.cpp defines NAME_tool().
#define FIRSTDIFF_TOOLS(ROW) \
  ROW(capture_tool)          \
  ROW(compare_tool)          \
  ROW(check_tool)            \
  ROW(inspect_tool)          \
  ROW(reduce_tool)           \
  ROW(pack_tool)             \
  ROW(stacks_tool)           \
  ROW(bisect_tool)           \
  ROW(doctor_tool)           \
  ROW(matrix_tool)

#define FIRSTDIFF_DECLARE_TOOL(function) Tool function();
#define FIRSTDIFF_CALL_TOOL(function) function(),

namespace firstdiff {

FIRSTDIFF_TOOLS(FIRSTDIFF_DECLARE_TOOL)

std::vector<Tool> cli::all_tools() { return {FIRSTDIFF_TOOLS(FIRSTDIFF_CALL_TOOL)}; }

}  // namespace firstdiff
