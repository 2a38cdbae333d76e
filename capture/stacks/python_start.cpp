#include "capture/stacks/python_start.h"

#include <filesystem>

#include "base/text.h"
#include "capture/stacks/cache.h"

namespace firstdiff {

PythonStart python_start(const std::string& python, const std::string& code) {
  // `PYTHONPATH=$PYTHONPATH:/x` leaves an empty entry, which also means the current folder.
  std::vector<std::string> path = parts_between(environment_variable("PYTHONPATH"), ':');
  std::erase_if(path, [](const std::string& entry) {
    return entry.empty() || std::filesystem::path(entry).lexically_normal() == ".";
  });
  // From 3.13 on, -c imports a module before the code runs. Before 3.11, PYTHONSAFEPATH is ignored.
  return {{python, "-c", "import sys; sys.path = [p for p in sys.path if p]; " + code},
          {{"PYTHONPATH", join(path, ":")}, {"PYTHONSAFEPATH", "1"}}};
}

}  // namespace firstdiff
