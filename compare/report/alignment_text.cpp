// How the difference between two recordings grows, and which layers only one of them has.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"

namespace firstdiff {
namespace {

using Points = std::span<const LayerReport* const>;

std::optional<int64_t> step_of_row(const LayerReport* layer) {
  return layer->origin ? layer->origin->step : std::nullopt;
}

/// One line for each of `parts` equal shares, with the median, since single layers may cancel.
void add_bars(Points points, size_t parts, bool by_step,
              std::vector<std::vector<std::string>>& rows) {
  constexpr double kMarksPerDecade = 3;
  constexpr double kLeastShown = 1e-9;
  parts = std::min(parts, points.size());
  for (size_t part = 0; part < parts; ++part) {
    const size_t start = points.size() * part / parts;
    const Points share = points.subspan(start, points.size() * (part + 1) / parts - start);
    std::vector<double> sizes;
    for (const LayerReport* layer : share)
      sizes.push_back(layer->difference.value_or(TensorDifference{}).relative);
    std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
    const double size = sizes[sizes.size() / 2];
    const double marks =
        kMarksPerDecade * std::log10(std::clamp(size, kLeastShown, 1.0) / kLeastShown);
    rows.push_back({by_step ? text("to step {}", step_of_row(share.back()).value_or(0))
                            : "to " + sanitized_name(share.back()->name),
                    text("{:.1e}", size),
                    std::string(static_cast<size_t>(std::lround(marks)) + 1, '#')});
  }
}

/// "blocks.3.attn" becomes "blocks.*.attn".
std::string without_numbers(const std::string& module) {
  std::vector<std::string> parts = parts_between(module, '.');
  for (std::string& part : std::span(parts).subspan(std::min<size_t>(1, parts.size()))) {
    if (part.find_first_not_of("0123456789") == std::string::npos) part = "*";
  }
  return join(parts, ".");
}

}  // namespace

std::string growth_section(const Report& report) {
  constexpr size_t kLinesOfFirstStep = 6;
  constexpr size_t kLinesOfLaterSteps = 3;
  if (!report.is_aligned) return "";
  const size_t end =
      report.decision ? static_cast<size_t>(report.decision->layer) : report.layers.size();
  std::vector<const LayerReport*> points;
  for (const LayerReport& layer : std::span(report.layers).first(end)) {
    if (layer.difference && layer.difference->relative > 0 &&
        std::isfinite(layer.difference->relative) &&
        is_float(
            layer.outputs.at(layer.bit_difference.value_or(ElementReport{}).output).type.dtype))
      points.push_back(&layer);
  }
  if (points.size() < 2) return "";
  const auto counted = std::ranges::find_if(
      points, [](const LayerReport* it) { return step_of_row(it).has_value(); });
  const auto later = std::find_if(counted, points.end(), [&](const LayerReport* it) {
    return step_of_row(it) != step_of_row(*counted);
  });
  std::vector<std::vector<std::string>> rows;
  add_bars({points.begin(), later}, kLinesOfFirstStep, false, rows);
  std::vector<std::vector<std::string>> steps;
  add_bars({later, points.end()}, kLinesOfLaterSteps, true, steps);
  for (const auto& row : steps) {
    if (rows.back().front() == row.front()) rows.pop_back();
    rows.push_back(row);
  }
  return "The difference along the model, relative to the values (a logarithmic scale):\n" +
         table_text(rows, "  ");
}

std::string unpaired_section(const Report& report) {
  constexpr size_t kMostRows = 8;
  constexpr size_t kMostOperators = 5;
  struct Group {
    int64_t count = 0;
    std::vector<std::string> operators;
  };
  std::map<std::pair<std::string, Side>, Group> groups;
  std::map<Side, int64_t> counts;
  for (const LayerReport& layer : report.layers) {
    if (!layer.only_in) continue;
    const size_t slash = layer.name.rfind('/') + 1;
    const std::string module = layer.origin ? layer.origin->module.str()
                                            : layer.name.substr(0, std::max<size_t>(slash, 1) - 1);
    Group& group = groups[{without_numbers(module), *layer.only_in}];
    ++group.count;
    ++counts[*layer.only_in];
    if (group.operators.size() <= kMostOperators)
      add_once(group.operators, layer.name.substr(slash, layer.name.find('#', slash) - slash));
  }
  if (groups.empty()) return "";
  std::vector<std::vector<std::string>> rows;
  for (auto& [key, group] : groups) {
    if (group.operators.size() > kMostOperators) group.operators.back() = "...";
    rows.push_back({key.first.empty() ? "(the model)" : key.first,
                    text("{} {}", group.count, side_words(key.second)),
                    join(group.operators, ", ")});
  }
  rows.resize(std::min(rows.size(), kMostRows));
  return text(
      "Not paired, since only one program has them: {} of the capture and {} of the replay\n{}{}",
      count_text(counts[Side::kCapture], "layer"), counts[Side::kReplay], table_text(rows, "  "),
      groups.size() > kMostRows ? "  ... and more (--json lists them all)\n" : "");
}

}  // namespace firstdiff
