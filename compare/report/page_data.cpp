// Only page/*.js reads these keys, so they may change with it.
#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "base/enum_names.h"
#include "compare/report/json_parts.h"
#include "compare/report/page.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "kernels/reference/element_verdict.h"

namespace firstdiff {
namespace {

using PageJson = nlohmann::json;

/// Rounds to four digits, which keeps the file small.
PageJson brief_number(const std::optional<double>& value) {
  if (!value || !is_finite(*value)) return number_json(value);
  if (*value == 0 || *value == -1) return static_cast<int>(*value);
  return number_json(std::strtod(text("{:.3e}", *value).c_str(), nullptr));
}

PageJson brief_numbers(const std::vector<double>& values) {
  PageJson list = PageJson::array();
  for (const double value : values) list.push_back(brief_number(value));
  return list;
}

PageJson page_side(const LayerRecord& record, std::optional<double> ratio) {
  const Finding& finding = record.finding;
  PageJson side{{"verdict", name_of(finding.verdict)},
                {"ran", record.status == LayerStatus::kRan},
                {"launch", sanitized_name(launch_text(record.launch))},
                {"elements", finding.elements},
                {"failing", finding.failing}};
  if (is_failure(finding.verdict)) {
    // The measured ratio may come from a run that went right, so the finding's is used.
    ratio.reset();
    if (const std::optional<JudgedElement>& worst = finding.worst) {
      const double times = magnitude(worst->value - worst->reference) / worst->allowed;
      ratio = is_nan(times) ? kInfinity : std::max(times, 1.001);
    }
  } else if (finding.verdict == Verdict::kIncomplete) {
    ratio.reset();
  } else if (!ratio) {
    // The allowed error is at most this many times the expected noise.
    ratio = std::min(finding.noise_ratio / kNoiseMultiple, 1.0);
    if (*ratio > 0) side["at_least"] = true;
  }
  side["ratio"] = brief_number(ratio);
  return side;
}

PageJson page_element(const JudgedElement& element) {
  return {{"position", element.place.position},
          {"value", number_json(element.value)},
          {"reference", number_json(element.reference)},
          {"allowed", number_json(element.allowed)}};
}

PageJson page_picture(const std::optional<ErrorPicture>& picture) {
  if (!picture) return nullptr;
  PageJson elements = PageJson::array();
  for (const auto& [element, ratio] : picture->elements)
    elements.emplace_back(page_element(element))["ratio"] = brief_number(ratio);
  return {{"failing", picture->failing},
          {"ratios", brief_numbers(picture->ratios)},
          {"rated", picture->rated},
          {"histogram", picture->histogram},
          {"elements", elements}};
}

PageJson page_picture(const std::optional<DifferencePicture>& picture) {
  if (!picture) return nullptr;
  return {{"differing", picture->differing},
          {"largest", brief_numbers(picture->largest)},
          {"lowest_octave", picture->lowest_octave},
          {"octaves", picture->octaves},
          {"nonfinite", picture->nonfinite}};
}

/// The failures that a finding lists among the detail's neighbours.
PageJson listed_failures(const Finding& finding, const LayerDetail& detail) {
  PageJson list = PageJson::array();
  for (const Neighbour& neighbour : detail.neighbours) {
    const Place place{detail.output, neighbour.position};
    const auto found = std::ranges::find(finding.first_failures, place, &JudgedElement::place);
    if (found != finding.first_failures.end()) list.push_back(page_element(*found));
  }
  return list;
}

const char* focus_kind(const LayerReport& layer, const LayerDetail& detail) {
  const auto is_focus = [&](const std::optional<ElementReport>& element) {
    return element && element->output == detail.output && element->position == detail.focus;
  };
  if (is_focus(layer.divergence)) return "failure";
  return is_focus(layer.bit_difference) ? "difference" : "noise";
}

/// Enough digits to tell any two values of the dtype apart.
int round_trip_digits(DType dtype) {
  if (is_narrow_float(dtype)) return 6;
  return dtype == DType::kFloat32 ? 9 : 17;
}

PageJson page_detail(const LayerReport& layer, const LayerDetail& detail) {
  const NamedType& output = layer.outputs.at(detail.output);
  PageJson neighbours = PageJson::array();
  for (const auto& [position, capture, replay] : detail.neighbours) {
    neighbours.push_back({{"position", position},
                          {"capture", number_json(capture)},
                          {"replay", number_json(replay)}});
  }
  const Grid& grid = detail.grid;
  return {
      {"tensor", sanitized_name(output.name)},
      {"shape", output.type.shape},
      {"digits", round_trip_digits(output.type.dtype)},
      {"grid",
       {{"split", grid.split},
        {"height", grid.height},
        {"width", grid.width},
        {"cell_height", grid.cell_height},
        {"cell_width", grid.cell_width}}},
      {"capture", page_picture(detail.capture)},
      {"replay", page_picture(detail.replay)},
      {"difference", page_picture(detail.difference)},
      {"focus", detail.focus ? PageJson(*detail.focus) : PageJson()},
      {"focus_is", focus_kind(layer, detail)},
      {"neighbours", neighbours},
      {"listed",
       {{"capture", listed_failures(layer.capture.finding, detail)},
        {"replay", listed_failures(layer.replay ? layer.replay->finding : Finding{}, detail)}}}};
}

std::vector<std::string> page_remarks(const LayerReport& layer) {
  std::vector<std::string> remarks;
  const auto add = [&](const char* lead, const std::string& note) {
    if (!note.empty()) remarks.push_back(lead + sanitized(with_short_error(note)));
  };
  add("Note: ", layer.note);
  const auto add_side = [&](const char* lead, const LayerRecord& record) {
    if (record.finding.note != layer.note && record.status != LayerStatus::kCrashed)
      add(lead, record.finding.note);
  };
  add_side(layer.replay ? "Capture: " : "Note: ", layer.capture);
  if (!layer.replay) return remarks;
  add_side("Replay: ", *layer.replay);
  if (!layer.same_inputs && layer.judged)
    remarks.emplace_back("The inputs differ, so each side is judged on its own.");
  if (layer.bit_difference && !layer.difference)
    remarks.emplace_back("The bits differ, but a bundle lacks the values to show where.");
  return remarks;
}

/// As page/difference_chart.js describes it, or null.
PageJson page_difference(const LayerReport& layer) {
  if (!layer.bit_difference) {
    const bool ran_on_both = layer.replay && !layer.only_in &&
                             layer.replay->status == LayerStatus::kRan &&
                             layer.capture.status == LayerStatus::kRan;
    return ran_on_both ? "equal" : PageJson();
  }
  if (!layer.difference || (layer.difference->sampled && layer.difference->differing == 0))
    return "unknown";
  const TensorDifference& difference = *layer.difference;
  const bool is_finite_alike =
      difference.nonfinite_in_capture + difference.nonfinite_in_replay == 0;
  return is_finite_alike && is_finite(difference.relative) ? brief_number(difference.relative)
                                                           : "inf";
}

PageJson page_layer(const LayerReport& layer) {
  constexpr size_t kMostOutputs = 8;
  static const LayerView kNoView;
  const LayerView& view = layer.view ? *layer.view : kNoView;
  std::vector<std::string> outputs;
  bool empty = true;
  for (const NamedType& output : layer.outputs) {
    if (is_placeholder(output)) continue;
    empty = empty && element_count(output.type.shape) == 0;
    if (outputs.size() < kMostOutputs) outputs.push_back(type_text(output.type));
  }
  if (layer.outputs.size() > kMostOutputs)
    outputs.push_back(text("and {} more", layer.outputs.size() - kMostOutputs));

  PageJson object{{"name", sanitized_name(layer.name)},
                  {"op", layer.op == kOpaque ? "" : sanitized_name(layer.op)},
                  {"outputs", outputs},
                  {"verdict", name_of(layer.verdict)},
                  {"same_inputs", layer.same_inputs},
                  {"remarks", page_remarks(layer)},
                  {"capture", page_side(layer.capture, view.capture_ratio)}};
  if (layer.replay) object["replay"] = page_side(*layer.replay, view.replay_ratio);
  if (PageJson difference = page_difference(layer); !difference.is_null())
    object["difference"] = std::move(difference);
  if (layer.difference && layer.difference->sampled) object["sampled"] = true;
  if (layer.only_in) object["only_in"] = name_of(*layer.only_in);
  if (layer.origin && layer.origin->step) object["step"] = *layer.origin->step;
  if (layer.side) object["side"] = name_of(*layer.side);
  if (is_failure(layer.verdict)) object["lines"] = failure_lines(layer);
  if (empty && !outputs.empty()) object["empty"] = true;
  if (view.capped) object["capped"] = true;
  if (!view.trouble.empty()) object["trouble"] = sanitized(view.trouble);
  if (view.detail) object["detail"] = page_detail(layer, *view.detail);
  return object;
}

int64_t opening_layer(const Report& report) {
  const LayerReport* first = first_divergence(report);
  if (first == nullptr && report.decision) return report.decision->layer;
  if (first == nullptr) {
    const auto skipped =
        std::ranges::find(report.layers, Verdict::kIncomplete, &LayerReport::verdict);
    first = skipped == report.layers.end() ? first_bit_difference(report) : &*skipped;
  }
  return first == nullptr ? 0 : first - report.layers.data();
}

PageJson page_landmarks(const Report& report) {
  PageJson landmarks = PageJson::array();
  if (const LayerReport* first = first_divergence(report)) {
    landmarks.push_back({{"layer", first - report.layers.data()},
                         {"kind", "failed"},
                         {"words", "first divergence"}});
  }
  if (report.decision) {
    landmarks.push_back({{"layer", report.decision->layer},
                         {"kind", "decided"},
                         {"words", "first changed decision"}});
  }
  return landmarks;
}

}  // namespace

std::string page_data(const Report& report) {
  PageJson layers = PageJson::array();
  for (const LayerReport& layer : report.layers) layers.push_back(page_layer(layer));
  const PageJson data{
      {"two_sides", report.replay_stack.has_value()},
      {"first", opening_layer(report)},
      {"landmarks", page_landmarks(report)},
      {"caps", {{"failing", kMostFailingDetails}, {"others", kMostOtherDetails}}},
      {"bins", {{"per_octave", kBinsPerOctave}, {"octaves_below", kOctavesBelowSlack}}},
      {"layers", std::move(layers)}};
  return boost::replace_all_copy(data.dump(-1, ' ', true), "<", "\\u003c");
}

}  // namespace firstdiff
