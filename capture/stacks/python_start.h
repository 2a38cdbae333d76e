// Starting a Python that imports nothing from the current folder, which may be a stranger's
// download.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace firstdiff {

struct PythonStart {
  std::vector<std::string> words;                  ///< Arguments may be added.
  std::map<std::string, std::string> environment;  ///< The variables to set.
};

/// Runs `code` with `sys` imported. Unlike with -I, the user's own packages are still found.
PythonStart python_start(const std::string& python, const std::string& code);

}  // namespace firstdiff
