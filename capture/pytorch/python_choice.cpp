#include "capture/pytorch/python_choice.h"

#include "base/anonymous.h"
#include "base/process.h"
#include "capture/stacks/cache.h"

namespace firstdiff::pytorch {

void start_default_python(const std::function<void(const std::string&)>& start, Notes& notes) {
  const std::vector<std::pair<std::string, const char*>> pythons{
      {environment_variable("FIRSTDIFF_PYTHON"), "firstdiff's own Python (FIRSTDIFF_PYTHON)"},
      {"python3", "the python3 on the path"},
      {"python", "the python on the path"}};
  std::string reason;
  for (const auto& [python, description] : pythons) {
    if (python.empty()) continue;
    try {
      start(python);
      notes.push_back(text("replayed by the PyTorch of {}", description));
      return;
    } catch (const StackUnavailable& error) {
      if (reason.empty()) reason = anonymous(error.what());
    }
  }
  fail<Stopped>(
      "the bundle is from PyTorch, and there is none here ({}); name one with --python, or give "
      "--native for firstdiff's own back ends",
      reason);
}

}  // namespace firstdiff::pytorch
