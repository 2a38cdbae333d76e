#include "kernels/referee/hypotheses.h"

#include "kernels/catalog.h"
#include "kernels/invocation.h"

namespace firstdiff {
namespace {

struct NamedFormat {
  const char* name;
  FloatFormat format;
};

constexpr std::array kHalfFormats{NamedFormat{"fp16", format_of(DType::kFloat16)},
                                  NamedFormat{"bf16", format_of(DType::kBFloat16)}};

/// Judges the view as a copy of itself that was meant to be in `format`.
bool fits_format(Device& device, const View& view, const FloatFormat& format) {
  const Layer copy{.op = "copy"};
  const Call call{&copy, {view}, {view}};
  return device.judge(bind(plan_of(call), call, 0, {.result = format}, true)).extremes.failing == 0;
}

Arithmetic with_roundoff(Arithmetic arithmetic, double roundoff) {
  arithmetic.operand_roundoff = roundoff;
  return arithmetic;
}

Arithmetic with_narrowing(Arithmetic arithmetic, Narrowing narrowing, const FloatFormat& format) {
  arithmetic.narrowing = narrowing;
  arithmetic.narrow = format;
  arithmetic.truncating = true;
  arithmetic.thorough = true;
  return arithmetic;
}

}  // namespace

Hypotheses::Hypotheses(Device& device, const Plan& plan, const Call& call, int output, Method method)
    : device_(device),
      plan_(plan),
      call_(call),
      method_(method),
      result_(call.outputs.at(output).dtype),
      operands_(call.inputs.at(0).dtype),
      product_(plan.kernel->product != nullptr),
      tf32_(product_ && operands_ == DType::kFloat32 && call.layer->permissions.tf32),
      strict_(plain_arithmetic(result_)) {
  strict_.truncating = product_ && (tf32_ || size_of(operands_) == 2);
  if (method == Method::kWinograd) strict_.spread = Spread::kTile;
  if (method == Method::kFft) strict_.spread = Spread::kPlane;
}

double Hypotheses::roundoff_in(const FloatFormat& format) const {
  // A transform's values do not fit a format just because its operands do.
  if (strict_.spread != Spread::kNone) return format.roundoff();
  // Backwards, since weights come late and are small.
  for (auto i = product_ ? 2 : std::ssize(call_.inputs); i-- > 0;) {
    const View& input = call_.inputs[i];
    if (input.present() && is_float(input.dtype) && !fits_format(device_, input, format)) {
      return format.roundoff();
    }
  }
  return 0;
}

void Hypotheses::add_tf32_emulations(std::vector<Hypothesis>& to) const {
  for (const Narrowing way : {Narrowing::kNearestAway, Narrowing::kNearestEven, Narrowing::kTruncated}) {
    to.push_back({with_narrowing(strict_, way, tf32_format()), "tf32"});
  }
}

void Hypotheses::add_transforms(std::vector<Hypothesis>& to, Arithmetic arithmetic,
                                const std::string& precision) const {
  if (method_ != Method::kUnknown) return;
  if (plan_.winograd_possible) {
    arithmetic.spread = Spread::kTile;
    to.push_back({arithmetic, precision, "its errors are as large as Winograd's or FFT's", true});
  }
  if (plan_.fft_possible) {
    arithmetic.spread = Spread::kPlane;
    to.push_back({arithmetic, precision, "its errors are as large as FFT's", true});
  }
}

std::vector<Hypothesis> Hypotheses::allowed() const {
  Arithmetic usual = with_roundoff(strict_, tf32_ ? roundoff_in(tf32_format()) : 0);
  const std::string precision = usual.operand_roundoff > 0 ? "tf32" : "";
  std::vector<Hypothesis> all{{usual, precision}};
  if (!is_float(result_)) return all;

  // Repeated values round the same way, in the sum and on the way to TF32.
  usual.thorough = true;
  all.push_back({usual, precision});
  if (usual.operand_roundoff > 0) add_tf32_emulations(all);
  add_transforms(all, strict_, "");
  if (tf32_) add_transforms(all, with_roundoff(strict_, tf32_format().roundoff()), "tf32");

  // Another runtime may keep steps in 16 bits, or hand the next layer more bits than it recorded.
  const bool rounds_steps = method_ != Method::kDirect || call_.layer->permissions.reduced_reduction;
  if (rounds_steps && size_of(result_) == 2) {
    const Arithmetic stepwise = with_roundoff(usual, strict_.result.roundoff());
    all.push_back({stepwise, "", "its errors show intermediate results in 16 bits", product_});
    add_transforms(all, stepwise, "");
  }
  return all;
}

std::vector<Hypothesis> Hypotheses::forbidden() const {
  std::vector<Hypothesis> all;
  if (!is_float(result_)) return all;
  Arithmetic usual = strict_;
  usual.thorough = true;

  if (result_ == DType::kFloat64) {
    Arithmetic single = with_roundoff(usual, roundoff_in(format_of(DType::kFloat32)));
    single.compute = format_of(DType::kFloat32);
    all.push_back({single, "fp32", "", true});
    single.result = single.compute;
    all.push_back({single, "fp32"});
  }
  if (product_ && operands_ == DType::kFloat32) {
    add_tf32_emulations(all);
    for (const auto& [name, format] : kHalfFormats) {
      all.push_back({with_narrowing(usual, Narrowing::kNearestEven, format), name});
    }
    if (strict_.spread != Spread::kNone) {
      all.push_back({with_roundoff(usual, tf32_format().roundoff()), "tf32", "", true});
    }
  }
  for (const auto& [name, format] : kHalfFormats) {
    if (size_of(operands_) == 2 && size_of(result_) == 2) break;
    // Every output is a 16-bit value, which chance does not bring about.
    if (size_of(operands_) == 2 && format.digits != format_of(operands_).digits) continue;
    Arithmetic half = with_roundoff(usual, roundoff_in(format));
    half.compute = format_of(DType::kFloat32);
    half.result = format;
    if (size_of(result_) > 2) all.push_back({half, name});
  }
  for (const auto& [name, format] : kHalfFormats) {
    if (size_of(operands_) == 2 && format.digits != format_of(operands_).digits) continue;
    Arithmetic half = with_roundoff(usual, size_of(operands_) == 2 ? 0 : format.roundoff());
    half.compute = half.result = format;
    half.truncating = false;
    all.push_back({half, std::string(name) + " accumulation", "", true});
  }
  return all;
}

}  // namespace firstdiff
