#include "cli/tools.h"

#include "tools/bisect/command.h"
#include "tools/capture/command.h"
#include "tools/check/command.h"
#include "tools/compare/command.h"
#include "tools/doctor/command.h"
#include "tools/inspect/command.h"
#include "tools/matrix/command.h"
#include "tools/pack/command.h"
#include "tools/reduce/command.h"
#include "tools/stacks/command.h"

namespace firstdiff::cli {

std::vector<Tool> all_tools() {
  return {
      capture_tool(), compare_tool(), check_tool(),  inspect_tool(), reduce_tool(),
      pack_tool(),    stacks_tool(),  bisect_tool(), doctor_tool(),  matrix_tool(),
  };
}

}  // namespace firstdiff::cli
