// Products of 8-bit codes in which each pair of terms was cut off at 16 bits.
#include <algorithm>

#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::saturated_pairs {
namespace {

std::optional<std::string> find_fault(Evidence& evidence) {
  if (evidence.layer().plan().kernel->coded == nullptr) return std::nullopt;
  const Arithmetic saturating = with_shortcut(evidence.layer().strict(), Shortcut::kSaturatedPairs);
  const auto fits = [&](const JudgedElement& element) {
    return evidence.recomputer().at(element.place, saturating).right;
  };
  const std::vector<JudgedElement>& examined = evidence.failures().spread;
  if (examined.empty() || !std::ranges::all_of(examined, fits)) return std::nullopt;
  return "The values are those of a sum in which each pair of products is cut off at 16 bits. ONNX "
         "Runtime does that on x86 CPUs without VNNI; weights quantised as uint8, or with "
         "reduce_range, avoid it.";
}

}  // namespace

Explanation row() {
  return {.name = "pairs of products cut off at 16 bits", .find_fault = find_fault};
}

}  // namespace firstdiff::explanations::saturated_pairs
