// Elements that still hold the marker with which the output was filled.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::never_written {
namespace {

std::optional<std::string> find_fault(Evidence& evidence) {
  if (evidence.failures().summary.unwritten == 0) return std::nullopt;
  return "";
}

}  // namespace

Explanation row() { return {.name = "never written", .find_fault = find_fault}; }

}  // namespace firstdiff::explanations::never_written
