// Which environment variables a bundle or a report may show.
#pragma once

#include <map>
#include <string>

namespace firstdiff {

/// Stands for a value that is not shown.
constexpr const char* kHiddenValue = "(set)";

/// Keeps a value only if its variable is known to steer arithmetic or the choice of kernels, and it
/// consists of short numbers and of words that such variables take. Any other becomes kHiddenValue.
/// A variable is left out if its very name may be private.
std::map<std::string, std::string> shareable_variables(
    std::map<std::string, std::string> variables);

}  // namespace firstdiff
