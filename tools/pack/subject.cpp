#include "tools/pack/subject.h"

#include <algorithm>

#include "compare/result/first_nan.h"
#include "compare/result/verdict.h"

namespace firstdiff {

std::optional<Subject> subject_of(const Report& report) {
  const auto subject = [&](const LayerReport& layer, Subject::Kind kind) {
    return Subject{&layer - report.layers.data(), kind};
  };
  if (const LayerReport* first = first_divergence(report))
    return subject(*first, Subject::Kind::kFault);
  if (const std::optional<FirstNan> nan = first_nan(report))
    return subject(*nan->layer, Subject::Kind::kNonfinite);
  // The script may have caught earlier errors, and gone on.
  const auto raised = std::find_if(report.layers.rbegin(), report.layers.rend(),
                                   [](const LayerReport& it) { return has_raised(it.capture); });
  if (raised != report.layers.rend()) return subject(*raised, Subject::Kind::kError);
  if (overall_verdict(report) > Verdict::kRounding) return std::nullopt;
  if (const LayerReport* first = first_bit_difference(report))
    return subject(*first, Subject::Kind::kDifference);
  const auto error = [](const LayerReport& it) { return it.capture.finding.noise_ratio; };
  return subject(*std::ranges::max_element(report.layers, {}, error), Subject::Kind::kLargestError);
}

const char* subject_words(Subject::Kind kind) {
  switch (kind) {
    case Subject::Kind::kNamed: return "which --layer named";
    case Subject::Kind::kFault: return "the first that fails";
    case Subject::Kind::kNonfinite: return "which makes the first NaN or infinity";
    case Subject::Kind::kError: return "which raised an error";
    case Subject::Kind::kDifference: return "the first whose bits differ; no layer is wrong";
    default: return "which has the largest rounding error; no layer is wrong";
  }
}

bool has_raised(const LayerRecord& record) {
  return record.status == LayerStatus::kSkipped && record.finding.note.starts_with("it raised ");
}

}  // namespace firstdiff
