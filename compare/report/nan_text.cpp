// The section of a report that says how the first NaN or infinity came about.
#include <algorithm>
#include <cmath>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "compare/result/first_nan.h"

namespace firstdiff {
namespace {

/// What the mathematics did, as far as the op and the operands' values tell it.
std::string nan_reason(const LayerReport& layer, const NewNonfinite& found, DType dtype) {
  const auto any_operand = [&](const auto& is_such) {
    return std::ranges::any_of(found.operands, is_such, &OperandValue::value);
  };
  const auto op_has = [&](const char* word) { return layer.op.find(word) != std::string::npos; };
  const bool is_nan = std::isnan(found.value);
  if (any_operand([](double value) { return std::isinf(value); }))
    return "arithmetic on an infinity";
  const bool at_zero = found.elementwise && any_operand([](double value) { return value == 0; });
  if (at_zero && (op_has("div") || op_has("reciprocal") || op_has("mod")))
    return is_nan ? "0 divided by 0" : "a division by 0";
  if (op_has("sqrt") || op_has("log") || op_has("pow")) {
    if (is_nan && any_operand([](double value) { return value < 0; }))
      return layer.op + " of a negative number";
    if (at_zero) return layer.op + " at 0";
  }
  if (is_nan || at_zero || layer.op == kOpaque) return "";
  return text("an overflow of {}", name_of(dtype));
}

std::string cause_sentence(const FirstNan& nan) {
  switch (nan.cause) {
    case NanCause::kKernel: return "The kernel is at fault: float64 gives another result.";
    case NanCause::kInput:
      return "An operand had a NaN already. It came with the data, or from work that firstdiff did "
             "not see.";
    case NanCause::kUnknown:
      return text("The layer was not judged, so the cause is unknown: {}.",
                  with_short_error(nan.layer->capture.finding.note));
    case NanCause::kMathematics: break;
  }
  const Place place = nan.found->place.value_or(Place{});
  const std::string reason =
      nan_reason(*nan.layer, *nan.found, nan.layer->outputs.at(place.output).type.dtype);
  return text("The kernel is right, and the mathematics is the cause{}.",
              reason.empty() ? "" : ": " + reason);
}

}  // namespace

std::string nan_section(const Report& report) {
  const std::optional<FirstNan> nan = first_nan(report);
  if (!nan) return "";
  const LayerReport& layer = *nan->layer;
  const NewNonfinite& found = *nan->found;
  std::string title = std::isnan(found.value) ? "First NaN" : "First infinity";
  if (layer.replay) title += ", " + side_words(nan->side);
  std::string section =
      layer_heading(title.c_str(), report, layer, found.place.value_or(Place{}).output,
                    found.place ? std::optional(found.place->position) : std::nullopt);
  std::vector<std::string> values;
  for (const OperandValue& operand : found.operands)
    values.push_back(text("{:.6g}", operand.value));
  if (!values.empty()) {
    section += text(
        "  {}: {}    result {}\n",
        found.elementwise ? "Its operands at that element" : "Each operand's most extreme value",
        join(values, ", "), std::isnan(found.value) ? "nan" : text("{}", found.value));
  }
  return section + "  " + sanitized(cause_sentence(*nan)) + "\n";
}

}  // namespace firstdiff
