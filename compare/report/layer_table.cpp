// The table of layers in a text report.
#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>
#include <span>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"

namespace firstdiff {
namespace {

constexpr size_t kMostRuns = 10;
constexpr size_t kMostReasons = 6;

using Run = std::span<const LayerReport>;
using TableRows = std::vector<std::vector<std::string>>;

bool passes(const LayerReport& layer) { return layer.verdict <= Verdict::kRounding; }

bool share_a_line(const LayerReport& a, const LayerReport& b) {
  return (passes(a) && passes(b)) ||
         (a.verdict == b.verdict && a.side == b.side && a.note == b.note);
}

std::vector<Run> runs_of(Run layers, bool every_layer) {
  std::vector<Run> runs;
  for (size_t start = 0, end = 1; start < layers.size(); ++end) {
    if (!every_layer && end < layers.size() && share_a_line(layers[start], layers[end])) continue;
    runs.push_back(layers.subspan(start, end - start));
    start = end;
  }
  return runs;
}

/// Calls `take` with the finding of each side that was judged to be right.
template <class Take>
void for_right_findings(Run run, const Take& take) {
  for (const LayerReport& layer : run) {
    if (layer.capture.finding.verdict == Verdict::kRounding) take(layer.capture.finding);
    if (layer.replay && layer.replay->finding.verdict == Verdict::kRounding)
      take(layer.replay->finding);
  }
}

std::string error_remark(Run run) {
  double noise = 0;
  for_right_findings(run, [&](const Finding& it) { noise = std::max(noise, it.noise_ratio); });
  return noise == 0 ? "no error at all" : text("{:.2g} times the usual rounding error", noise);
}

/// Says why layers pass although their bits are not known to be the same.
std::string agreement_remark(Run run) {
  const auto is_paired = [](const LayerReport& it) { return it.replay && !it.only_in; };
  if (std::ranges::none_of(run, is_paired)) return "within rounding of the float64 result";
  if (!std::ranges::all_of(run, &LayerReport::same_inputs))
    return "each side is right for the inputs that it got";
  return "the two sides differ only by rounding";
}

std::string passing_remark(Run run, bool every_layer) {
  const int64_t size = std::ssize(run);
  const int64_t identical = std::ranges::count(run, Verdict::kIdentical, &LayerReport::verdict);
  const int64_t unjudged = std::ranges::count(run, false, &LayerReport::judged);
  const int64_t excused = std::ranges::count_if(
      run, [](const LayerReport& it) { return is_failure(it.capture.finding.verdict); });
  std::vector<std::string> parts;
  if (identical < size && unjudged < size) {
    if (excused == 0) parts.push_back(every_layer ? error_remark(run) : agreement_remark(run));
    std::string precision;
    for_right_findings(run, [&](const Finding& it) {
      if (!it.precision.empty()) precision = boost::to_upper_copy(it.precision);
    });
    if (!precision.empty()) parts.push_back(precision + " was allowed and used");
  }
  if (identical > 0 && identical < size) parts.push_back(text("{} identical", identical));
  if (size == 1 && !run.front().note.empty()) {
    parts.push_back(every_layer ? run.front().note : with_short_error(run.front().note));
  } else {
    if (excused > 0) parts.push_back(text("the capture's fault in {} does not count", excused));
    if (unjudged > 0) parts.push_back(text("{} not checked against float64", unjudged));
  }
  return join(parts, "; ");
}

std::string failing_remark(const LayerReport& layer) {
  const Finding& finding =
      layer.side == Side::kCapture ? layer.capture.finding : layer.replay->finding;
  std::vector<std::string> parts;
  if (layer.replay) parts.push_back(side_words(*layer.side));
  if (layer.verdict == Verdict::kPrecision)
    parts.push_back(text("computed in {}, which was not allowed", finding.precision));
  return join(parts, ", ");
}

std::vector<std::string> row_of(Run run, const LayerReport* all, bool every_layer) {
  const LayerReport& first = run.front();
  const int64_t number = &first - all + 1;
  const Verdict verdict = std::ranges::max_element(run, {}, &LayerReport::verdict)->verdict;
  std::string word = name_of(verdict);
  std::string remark = every_layer ? first.note : with_short_error(first.note);
  if (verdict <= Verdict::kRounding) {
    remark = passing_remark(run, every_layer);
    if (!first.replay) word = finding_word(verdict);
  } else if (is_failure(verdict)) {
    remark = failing_remark(first);
    boost::to_upper(word);
  }
  return {
      run.size() == 1 ? text("{}", number) : text("{}-{}", number, number + std::ssize(run) - 1),
      run.size() == 1
          ? sanitized_name(first.name)
          : text("{} .. {}", sanitized_name(first.name), sanitized_name(run.back().name)),
      word, remark};
}

/// One line in place of layers that the table leaves out.
std::string tally_line(Run layers, const LayerReport* all) {
  if (layers.empty()) return "";
  const int64_t failing = std::ranges::count_if(layers, is_failure, &LayerReport::verdict);
  const int64_t passing = std::ranges::count_if(layers, passes);
  const int64_t others = std::ssize(layers) - failing - passing;
  std::vector<std::string> parts;
  if (failing > 0) parts.push_back(text("{} with a fault", failing));
  if (passing > 0) parts.push_back(text("{} without a fault", passing));
  if (others > 0) parts.push_back(text("{} not run or not judged", others));
  const int64_t number = layers.data() - all + 1;
  return text("  Layers {} to {}: {}\n", number, number + std::ssize(layers) - 1,
              join(parts, ", "));
}

/// Each reason for which layers are incomplete, with the first of those layers.
std::string reason_lines(Run layers) {
  std::map<std::string, int64_t> counts;
  std::vector<std::pair<std::string, const LayerReport*>> firsts;
  for (const LayerReport& layer : layers) {
    if (layer.verdict != Verdict::kIncomplete) continue;
    const std::string reason = with_short_error(layer.note);
    if (++counts[reason] == 1) firsts.emplace_back(reason, &layer);
  }
  if (firsts.empty()) return "";
  std::string lines = "  Not run or not judged:\n";
  for (const auto& [reason, layer] :
       std::span(firsts).first(std::min(firsts.size(), kMostReasons))) {
    lines += text(
        "    layer {}, {}{}: {}\n", layer - layers.data() + 1, sanitized_name(layer->name),
        counts[reason] > 1 ? text(", and {} more", counts[reason] - 1) : "", sanitized(reason));
  }
  if (firsts.size() > kMostReasons)
    lines += text("    and others, for {}\n",
                  count_text(static_cast<int64_t>(firsts.size() - kMostReasons), "more reason"));
  return lines;
}

}  // namespace

std::string layer_table(const Report& report, bool every_layer) {
  const Run layers = report.layers;
  const std::vector<Run> runs = runs_of(layers, every_layer);
  const auto table_of = [&](std::span<const Run> shown) {
    TableRows rows;
    for (const Run run : shown) rows.push_back(row_of(run, layers.data(), every_layer));
    return table_text(rows, "  ");
  };
  if (every_layer || runs.size() <= kMostRuns) return table_of(runs);

  std::string table = tally_line(layers, layers.data());
  const auto fault = std::ranges::find_if(runs, [](Run it) { return is_failure(it[0].verdict); });
  if (fault != runs.end()) {
    const std::span<const Run> from_fault(fault == runs.begin() ? fault : fault - 1, runs.end());
    const auto shown = from_fault.first(std::min(from_fault.size(), kMostRuns / 2));
    const LayerReport* end = shown.back().data() + shown.back().size();
    table = tally_line({layers.data(), shown.front().data()}, layers.data()) + table_of(shown) +
            tally_line({end, layers.data() + layers.size()}, layers.data());
  }
  return table + reason_lines(layers) +
         "  To see every layer, give --all-layers to check or compare.\n";
}

}  // namespace firstdiff
