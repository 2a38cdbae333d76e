// Sums that all lack the same terms.
#include "kernels/referee/explanations/missing_terms.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::omitted_terms {
namespace {

std::optional<std::string> find_fault(Evidence& evidence) {
  const std::string sentence = missing_terms(evidence, evidence.failures().spread);
  return sentence.empty() ? std::nullopt : std::optional(sentence);
}

}  // namespace

Explanation row() { return {.name = "missing terms", .find_fault = find_fault}; }

}  // namespace firstdiff::explanations::omitted_terms
