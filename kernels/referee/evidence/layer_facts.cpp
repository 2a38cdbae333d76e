#include "kernels/referee/evidence/layer_facts.h"

#include <algorithm>

#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// Whether `format` holds every element exactly. The referee finds out by judging a copy op.
bool fits_format(Device& device, const View& view, const FloatFormat& format) {
  const Layer copy{.op = "copy"};
  const Call call{&copy, {view}, {view}};
  return device.judge(bind(plan_of(call), call, 0, {.result = format}, true)).extremes.failing == 0;
}

}  // namespace

LayerFacts::LayerFacts(Device& device, const Plan& plan, const Call& call, int output,
                       Method method)
    : device_(device),
      plan_(plan),
      call_(call),
      output_(output),
      method_(method),
      strict_(plain_arithmetic(call.outputs.at(output).dtype)) {
  // Storing a statistic of float32 values as float64 does not promise float64 arithmetic.
  if (plan.moments && operands() != DType::kFloat64) strict_.compute = format_of(DType::kFloat32);
  strict_.truncating = is_product() && (permitted_narrowing() != nullptr || is_half(operands()));
  if (method == Method::kWinograd)
    strict_.transform = {.spread = Spread::kTile, .is_evident = true};
  if (method == Method::kFft) strict_.transform = {.spread = Spread::kPlane};
}

bool LayerFacts::multiplies_float32() const {
  return (is_product() || plan_.inner_products) && operands() == DType::kFloat32;
}

bool LayerFacts::has_wide_taps() const {
  return std::ranges::any_of(plan_.taps, [](int64_t taps) { return taps > 3; });
}

bool LayerFacts::is_known_not_stepwise() const {
  if (!is_recording() || !call_.layer->call.starts_with("aten::")) return false;
  return !(is_product() && may_sum_in_half()) &&
         std::ranges::count(plan_.stepwise_outputs, output_) == 0;
}

const NamedFormat* LayerFacts::permitted_narrowing() const {
  if (!multiplies_float32()) return nullptr;
  if (permissions().bf16) return &kBf16;
  return permissions().tf32 ? &kTf32 : nullptr;
}

bool LayerFacts::may_round_steps() const {
  return is_recording() || permissions().reduced_reduction;
}

bool LayerFacts::is_half_gradient() const { return plan_.narrow_sums && is_half(operands()); }

bool LayerFacts::may_sum_in_half() const {
  return (may_round_steps() && is_half_gradient()) ||
         (is_product() && operands() == DType::kFloat16 && permissions().fp16_accumulation);
}

std::vector<NamedFormat> LayerFacts::forbidden_half_formats() const {
  if (may_sum_in_half()) return {};
  if (is_half(operands())) return {operands() == DType::kFloat16 ? kFp16 : kBf16};
  if (operands() == DType::kInt16 || operands() == DType::kUInt16) return {};
  return {kFp16, kBf16};
}

double LayerFacts::roundoff_in(const FloatFormat& format) const {
  if (plan_.inner_products) return format.roundoff();  // Intermediate results are rounded too.
  for (const auto& [known, roundoff] : roundoffs_) {
    if (known == format) return roundoff;
  }
  bool fits = true;
  // The last inputs are scanned first, since they are usually the small weights.
  for (auto i = is_product() ? 2 : std::ssize(call_.inputs); fits && i-- > 0;) {
    const View& input = call_.inputs[i];
    fits = !input.present() || !is_float(input.dtype) || fits_format(device_, input, format);
  }
  return roundoffs_.emplace_back(format, fits ? 0 : format.roundoff()).second;
}

Arithmetic LayerFacts::usual() const {
  const NamedFormat* narrow = permitted_narrowing();
  return with_roundoff(strict_, narrow == nullptr ? 0 : roundoff_in(narrow->format));
}

std::string LayerFacts::usual_precision() const {
  return usual().operand_roundoff > 0 ? permitted_narrowing()->name : "";
}

}  // namespace firstdiff
