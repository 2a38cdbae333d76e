// Elements that are all off by the same factor, which noise never is.
#include "kernels/referee/evidence/diagnosis.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::scaled_output {
namespace {

std::optional<std::string> find_fault(Evidence& evidence) {
  if (!is_scaled(evidence.failures().spread)) return std::nullopt;
  return "";
}

}  // namespace

Explanation row() { return {.name = "off by one factor", .find_fault = find_fault}; }

}  // namespace firstdiff::explanations::scaled_output
