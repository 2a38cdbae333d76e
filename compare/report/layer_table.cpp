// The table of layers in a text report.
#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <span>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"

namespace firstdiff {
namespace {

constexpr size_t kScreenRows = 24;

/// How much neighbours may differ and still share a line.
enum class Folding { kNone, kSameRemarks, kSameVerdict, kSameOutcome };

using Run = std::span<const LayerReport>;

bool folds(const LayerReport& a, const LayerReport& b, Folding folding) {
  if (folding == Folding::kNone) return false;
  if (a.verdict <= Verdict::kRounding && b.verdict <= Verdict::kRounding &&
      folding == Folding::kSameOutcome)
    return true;
  if (a.verdict != b.verdict || a.side != b.side || a.note != b.note) return false;
  return folding > Folding::kSameRemarks || a.verdict == Verdict::kIdentical ||
         a.verdict == Verdict::kIncomplete;
}

std::vector<Run> runs_of(Run layers, Folding folding) {
  std::vector<Run> runs;
  for (size_t start = 0, end = 1; start < layers.size(); ++end) {
    if (end < layers.size() && folds(layers[start], layers[end], folding)) continue;
    runs.push_back(layers.subspan(start, end - start));
    start = end;
  }
  return runs;
}

void add_noise(Run run, std::vector<std::string>& parts) {
  double noise = 0;
  std::string precision;
  const auto take = [&](const Finding& finding) {
    if (finding.verdict != Verdict::kRounding) return;
    noise = std::max(noise, finding.noise_ratio);
    if (!finding.precision.empty()) precision = finding.precision;
  };
  for (const LayerReport& layer : run) {
    take(layer.capture.finding);
    if (layer.replay) take(layer.replay->finding);
  }
  const char* lead = run.size() > 1 ? "up to " : "";
  parts.push_back(noise == 0 ? "exact" : text("{}{:.2g}x expected noise", lead, noise));
  if (!precision.empty()) parts.push_back(boost::to_upper_copy(precision) + " ran");
}

std::string passing_remark(Run run) {
  const int64_t identical = std::ranges::count(run, Verdict::kIdentical, &LayerReport::verdict);
  const int64_t unjudged = std::ranges::count(run, false, &LayerReport::judged);
  std::vector<std::string> parts;
  if (identical < std::ssize(run)) {
    if (unjudged < std::ssize(run)) add_noise(run, parts);
    if (identical > 0) parts.push_back(text("{} identical", identical));
    if (!std::ranges::all_of(run, &LayerReport::same_inputs))
      parts.emplace_back("each side on its own inputs");
  }
  if (run.size() == 1 && !run.front().note.empty()) {
    parts.push_back(run.front().note);
  } else if (unjudged > 0) {
    parts.push_back(text("{} without a referee", unjudged));
  }
  return join(parts, ", ");
}

std::string failing_remark(const LayerReport& layer) {
  const Finding& finding =
      layer.side == Side::kCapture ? layer.capture.finding : layer.replay->finding;
  std::vector<std::string> parts;
  if (layer.replay)
    parts.push_back(layer.side == Side::kUnknown ? "side unknown" : name_of(*layer.side));
  if (layer.verdict == Verdict::kPrecision) parts.push_back("computed in " + finding.precision);
  return join(parts, ", ");
}

std::vector<std::string> row_of(Run run, const LayerReport* all) {
  const LayerReport& first = run.front();
  const int64_t number = &first - all + 1;
  const Verdict verdict = std::ranges::max_element(run, {}, &LayerReport::verdict)->verdict;
  std::string remark = first.note;
  if (verdict <= Verdict::kRounding) remark = passing_remark(run);
  if (is_failure(verdict)) remark = failing_remark(first);
  return {
      run.size() == 1 ? text("{}", number) : text("{}-{}", number, number + std::ssize(run) - 1),
      run.size() == 1
          ? sanitized_name(first.name)
          : text("{} .. {}", sanitized_name(first.name), sanitized_name(run.back().name)),
      is_failure(verdict) ? boost::to_upper_copy(name_of(verdict)) : name_of(verdict), remark};
}

}  // namespace

std::string layer_table(const Report& report, bool every_layer) {
  std::vector<Run> runs =
      runs_of(report.layers, every_layer ? Folding::kNone : Folding::kSameRemarks);
  for (const Folding folding : {Folding::kSameVerdict, Folding::kSameOutcome}) {
    if (!every_layer && runs.size() > kScreenRows) runs = runs_of(report.layers, folding);
  }
  const size_t shown = every_layer ? runs.size() : std::min(runs.size(), kScreenRows);
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < shown; ++i) rows.push_back(row_of(runs[i], report.layers.data()));
  std::string table = table_text(rows, "  ");
  if (shown < runs.size()) {
    const Run rest(runs[shown].data(), report.layers.data() + report.layers.size());
    const auto failing = std::ranges::count_if(rest, is_failure, &LayerReport::verdict);
    table += text("  ... and {} more, of which {} fail (--all-layers lists them)\n", rest.size(),
                  failing);
  }
  return table;
}

}  // namespace firstdiff
