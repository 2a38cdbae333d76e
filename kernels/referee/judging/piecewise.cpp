#include "kernels/referee/judging/piecewise.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/core/views.h"
#include "kernels/referee/evidence/diagnosis.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff {
namespace {

constexpr int kMostFailedParts = 16;
constexpr int kMostUndecidedParts = 256;

bool is_worse(const JudgedElement& a, const JudgedElement& b) {
  const auto excess = [](const JudgedElement& it) {
    return magnitude(it.value - it.reference) / it.allowed;
  };
  return is_finite(excess(b)) && !(excess(a) <= excess(b));
}

}  // namespace

void PiecewiseFinding::add(int64_t output, const Box& box, Finding finding) {
  const View& view = call_.outputs.at(output);
  const auto locate = [&](Place& place) {
    place = {output, position_in(view, box, place.position)};
  };
  for (JudgedElement& element : finding.first_failures) locate(element.place);
  if (finding.worst) locate(finding.worst->place);
  if (finding.first_nonfinite) locate(*finding.first_nonfinite);

  Progress& progress = outputs_[output];
  progress.seen += element_count(box.sizes);
  if (element_count(box.sizes) == view.count()) {
    progress.finding = std::move(finding);
    return;
  }
  progress.in_parts = true;
  progress.failed_parts += is_failure(finding.verdict) ? 1 : 0;
  progress.undecided_parts += finding.verdict == Verdict::kIncomplete ? 1 : 0;
  Finding& all = progress.finding;
  const int64_t failing = all.failing + finding.failing;
  if (finding.verdict == all.verdict && finding.worst && all.worst &&
      is_worse(*finding.worst, *all.worst)) {
    all.worst = finding.worst;
  }
  merge_into(all, std::move(finding));
  all.failing = failing;
}

void PiecewiseFinding::add_right(int64_t output, int64_t count) {
  outputs_[output].seen += count;
  outputs_[output].finding.elements += count;
}

bool PiecewiseFinding::has_failed_enough() const {
  return std::ranges::any_of(outputs_, [](const auto& it) {
    return it.second.failed_parts >= kMostFailedParts ||
           it.second.undecided_parts >= kMostUndecidedParts;
  });
}

Finding PiecewiseFinding::of_output(int64_t output) const {
  const View& view = call_.outputs[output];
  const auto found = outputs_.find(output);
  const Progress progress = found == outputs_.end() ? Progress{} : found->second;
  Finding finding = progress.finding;
  if (!is_failure(finding.verdict)) {
    if (progress.seen == view.count() || finding.verdict == Verdict::kIncomplete) return finding;
    return {.note = text("only {} of {} elements were judged", progress.seen, view.count())};
  }
  if (!progress.in_parts) return finding;
  // A part's diagnosis has its own counts and coordinates.
  finding.diagnosis = {
      text("{}, from {} on.", share_text(finding.failing, progress.seen),
           index_text(coordinate(finding.first_failures.at(0).place.position, shape_of(view))))};
  if (progress.seen < view.count()) {
    finding.diagnosis.push_back(
        text("The referee stopped there, after {} of {} elements.", progress.seen, view.count()));
  }
  return finding;
}

Finding PiecewiseFinding::whole() const {
  Finding finding{.verdict = Verdict::kIdentical};
  for (int64_t output = 0; output < std::ssize(call_.outputs); ++output) {
    if (call_.layer->outputs[output].role != Role::kUndefined)
      merge_into(finding, of_output(output));
  }
  if (finding.verdict == Verdict::kIdentical) return {.note = "all its outputs are undefined"};
  return finding;
}

}  // namespace firstdiff
