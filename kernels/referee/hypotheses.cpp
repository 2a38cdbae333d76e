#include "kernels/referee/hypotheses.h"

#include <algorithm>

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

bool is_norm(const Call& call) { return call.layer->op.find("_norm") != std::string::npos; }

}  // namespace

Hypotheses::Hypotheses(Device& device, const Plan& plan, const Call& call, int output,
                       Method method)
    : device_(device),
      plan_(plan),
      call_(call),
      method_(method),
      result_(call.outputs.at(output).dtype),
      operands_(call.inputs.at(0).dtype),
      product_(plan.kernel->product != nullptr),
      tf32_((product_ || plan.inner_products) && operands_ == DType::kFloat32 &&
            call.layer->permissions.tf32),
      strict_(plain_arithmetic(result_)) {
  // Storing a statistic of float32 values as float64 does not promise float64 arithmetic.
  if (is_norm(call) && operands_ != DType::kFloat64) strict_.compute = format_of(DType::kFloat32);
  strict_.truncating = product_ && (tf32_ || size_of(operands_) == 2);
  if (method == Method::kWinograd) strict_.spread = Spread::kTile;
  if (method == Method::kFft) strict_.spread = Spread::kPlane;
}

double Hypotheses::roundoff_in(const FloatFormat& format) const {
  if (plan_.inner_products) return format.roundoff();  // Its intermediate results will not fit.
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
  for (const Narrowing way :
       {Narrowing::kNearestAway, Narrowing::kNearestEven, Narrowing::kTruncated}) {
    to.push_back({with_narrowing(strict_, way, tf32_format()), "tf32"});
  }
}

void Hypotheses::add_transforms(std::vector<Hypothesis>& to, const Hypothesis& usual) const {
  const Shape weight = shape_of(call_.inputs[1]);
  const bool wide = weight.size() > 2 && *std::max_element(weight.begin() + 2, weight.end()) > 3;
  const auto add = [&](Spread spread, double roundoff, const char* note) {
    Arithmetic arithmetic = usual.arithmetic;
    arithmetic.spread = spread;
    arithmetic.spread_is_guess = method_ == Method::kUnknown;
    arithmetic.transform_roundoff = roundoff;
    // The bound of a wide kernel's tile is that of its worst corner. The others are below a 16-bit
    // output's own rounding, which leaves no errors to call general.
    const bool corners = wide && spread == Spread::kTile;
    const bool hidden = size_of(result_) == 2 && roundoff == 0 && !corners;
    to.push_back({arithmetic, usual.precision, note, hidden ? Fit::kNoiseLike : Fit::kGeneral,
                  corners ? 6 : 2});
  };
  if (method_ == Method::kUnknown && plan_.winograd_possible) {
    add(Spread::kTile, 0, "its errors are as large as Winograd's or FFT's");
  }
  if (method_ == Method::kUnknown && plan_.fft_possible)
    add(Spread::kPlane, 0, "its errors are as large as FFT's");
  // Tensor cores can take Winograd's transformed values with 11 bits. With fewer, or with the
  // larger transforms of wider kernels, nothing of the result would be left to call rounding.
  const bool winograd =
      method_ == Method::kWinograd || (method_ == Method::kUnknown && plan_.winograd_possible);
  if (winograd && (tf32_ || operands_ == DType::kFloat16) && !wide && weight.size() < 5) {
    add(Spread::kTile, tf32_format().roundoff(),
        "its errors are those of Winograd on tensor cores");
  }
}

std::vector<Hypothesis> Hypotheses::allowed() const {
  Hypothesis usual{with_roundoff(strict_, tf32_ ? roundoff_in(tf32_format()) : 0)};
  if (usual.arithmetic.operand_roundoff > 0) usual.precision = "tf32";
  std::vector<Hypothesis> all{usual};
  if (!is_float(result_)) return all;

  // Repeated values round the same way, in the sum and on the way to TF32.
  Arithmetic thorough = usual.arithmetic;
  thorough.thorough = true;
  all.push_back({thorough, usual.precision});
  if (thorough.operand_roundoff > 0 && product_) add_tf32_emulations(all);

  if (method_ == Method::kUnknown && is_norm(call_)) {
    all.push_back({thorough, "", "its errors are those of a variance computed as E[x^2] - mean^2"});
    all.back().arithmetic.one_pass_variance = true;
  }

  // Another runtime may keep steps in 16 bits, or hand the next layer more bits than it recorded.
  const bool rounds_steps =
      method_ == Method::kUnknown || call_.layer->permissions.reduced_reduction;
  if (rounds_steps && size_of(result_) == 2) {
    all.push_back({with_roundoff(thorough, strict_.result.roundoff()), "",
                   "its errors show intermediate results in 16 bits",
                   product_ ? Fit::kGeneral : Fit::kNoiseLike});
  }
  if (product_) add_transforms(all, usual);
  return all;
}

void Hypotheses::add_half_formats(std::vector<Hypothesis>& to, const Arithmetic& usual) const {
  const bool half_operands = size_of(operands_) == 2;
  for (const auto& [name, format] : kHalfFormats) {
    if (half_operands && format.digits != format_of(operands_).digits) continue;
    const double roundoff = roundoff_in(format);
    if (product_ && operands_ == DType::kFloat32 && roundoff > 0) {
      to.push_back({with_narrowing(usual, Narrowing::kNearestEven, format), name});
    }
    // Every output is a 16-bit value, which noise does not bring about.
    Arithmetic half = with_roundoff(usual, roundoff);
    half.compute = format_of(DType::kFloat32);
    half.result = format;
    if (size_of(result_) > 2) to.push_back({half, name, "", Fit::kNoiseLike});
    half.compute = format;
    half.truncating = false;
    to.push_back({half, std::string(name) + " accumulation", "", Fit::kGeneral});
  }
}

std::vector<Hypothesis> Hypotheses::forbidden() const {
  std::vector<Hypothesis> all;
  if (!is_float(result_)) return all;
  Arithmetic usual = strict_;
  usual.thorough = true;

  if (result_ == DType::kFloat64) {
    Arithmetic single = with_roundoff(usual, roundoff_in(format_of(DType::kFloat32)));
    single.compute = format_of(DType::kFloat32);
    all.push_back({single, "fp32", "", Fit::kGeneral});
    single.result = single.compute;
    all.push_back({single, "fp32", "", Fit::kNoiseLike});
  }
  const bool narrows = (product_ || plan_.inner_products) && operands_ == DType::kFloat32 &&
                       !tf32_ && roundoff_in(tf32_format()) > 0;
  if (narrows && product_) add_tf32_emulations(all);
  add_half_formats(all, usual);
  // TF32 for one factor or for some tiles, or products split into a few 16-bit ones.
  if (narrows)
    all.push_back(
        {with_roundoff(usual, tf32_format().roundoff()), "tf32 or the like", "", Fit::kGeneral});
  return all;
}

}  // namespace firstdiff
