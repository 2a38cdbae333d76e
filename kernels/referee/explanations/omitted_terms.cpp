// Sums that all lack the same terms.
#include "kernels/referee/explanations/missing_terms.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::omitted_terms {
namespace {

std::optional<std::string> find_fault(Evidence& evidence) {
  std::string sentence = missing_terms(evidence, evidence.failures().spread);
  if (sentence.empty()) return std::nullopt;
  return sentence;
}

}  // namespace

Explanation row() { return {.name = "missing terms", .find_fault = find_fault}; }

}  // namespace firstdiff::explanations::omitted_terms
