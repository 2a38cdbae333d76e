#include "kernels/referee/hypotheses.h"

#include <algorithm>

#include "kernels/catalog.h"
#include "kernels/invocation.h"

namespace firstdiff {
namespace {

constexpr int64_t kFewestForNoise = 24;

constexpr NamedFormat kTf32{"tf32", tf32_format()};
constexpr NamedFormat kBf16{"bf16", format_of(DType::kBFloat16)};
constexpr std::array kHalfFormats{NamedFormat{"fp16", format_of(DType::kFloat16)}, kBf16};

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

Arithmetic storing_pieces(Arithmetic arithmetic, StoredPieces where) {
  arithmetic.stored_pieces = where;
  return arithmetic;
}

Arithmetic summing_in(Arithmetic arithmetic, const FloatFormat& format) {
  arithmetic.compute = format;
  arithmetic.truncating = false;
  return arithmetic;
}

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
      bf16_((product_ || plan.inner_products) && operands_ == DType::kFloat32 &&
            call.layer->permissions.bf16),
      rounds_steps_(method == Method::kUnknown || call.layer->permissions.reduced_reduction),
      half_gradient_(plan.narrow_sums && size_of(operands_) == 2),
      half_sums_((rounds_steps_ && half_gradient_) || (product_ && operands_ == DType::kFloat16 &&
                                                       call.layer->permissions.fp16_accumulation)),
      strict_(plain_arithmetic(result_)) {
  // Storing a statistic of float32 values as float64 does not promise float64 arithmetic.
  if (plan.moments && operands_ != DType::kFloat64) strict_.compute = format_of(DType::kFloat32);
  strict_.truncating = product_ && (tf32_ || bf16_ || size_of(operands_) == 2);
  if (method == Method::kWinograd) strict_.spread = Spread::kTile;
  strict_.tiles_are_evident = method == Method::kWinograd;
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

void Hypotheses::add_emulations(std::vector<Hypothesis>& to, const NamedFormat& narrow) const {
  for (const Narrowing way :
       {Narrowing::kNearestAway, Narrowing::kNearestEven, Narrowing::kTruncated}) {
    to.push_back({with_narrowing(strict_, way, narrow.format), narrow.name});
  }
}

void Hypotheses::add_transforms(std::vector<Hypothesis>& to, const Hypothesis& usual,
                                bool tensor_cores) const {
  const Shape& taps = plan_.taps;
  const bool wide = !taps.empty() && *std::max_element(taps.begin(), taps.end()) > 3;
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
                  corners ? 6 : 2, corners});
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
  if (tensor_cores && winograd && (tf32_ || operands_ == DType::kFloat16) && !wide &&
      taps.size() < 3) {
    add(Spread::kTile, tf32_format().roundoff(),
        "its errors are those of Winograd on tensor cores");
  }
}

void Hypotheses::add_half_steps(std::vector<Hypothesis>& to, const Arithmetic& thorough) const {
  if (rounds_steps_ && (size_of(result_) == 2 || half_gradient_)) {
    const FloatFormat half = format_of(size_of(result_) == 2 ? result_ : operands_);
    to.push_back({with_roundoff(thorough, half.roundoff()), "",
                  "its errors show intermediate results in 16 bits",
                  product_ ? Fit::kGeneral : Fit::kNoiseLike});
  }
  if (half_sums_) {
    // A few errors cannot be told from noise, so there the bound alone decides.
    const bool few = !half_gradient_ && call_.outputs.front().count() < kFewestForNoise;
    to.push_back({summing_in(thorough, format_of(operands_)), "",
                  "its errors are those of a running sum in 16 bits",
                  few ? Fit::kTight : Fit::kGeneral});
  }
}

std::vector<Hypothesis> Hypotheses::allowed() const {
  if (const std::optional<Tolerance>& tolerance = call_.layer->permissions.tolerance) {
    Arithmetic arithmetic = strict_;
    arithmetic.overridden = true;
    arithmetic.relative = tolerance->relative;
    arithmetic.absolute = tolerance->absolute;
    return {{arithmetic}};
  }
  const NamedFormat& narrow = bf16_ ? kBf16 : kTf32;
  Hypothesis usual{with_roundoff(strict_, tf32_ || bf16_ ? roundoff_in(narrow.format) : 0)};
  if (usual.arithmetic.operand_roundoff > 0) usual.precision = narrow.name;
  std::vector<Hypothesis> all{usual};
  if (!is_float(result_)) return all;

  // Repeated values round the same way, in the sum and on the way to TF32.
  Arithmetic thorough = usual.arithmetic;
  thorough.thorough = true;
  all.push_back({thorough, usual.precision});
  if (thorough.operand_roundoff > 0 && product_) add_emulations(all, narrow);

  if (!plan_.taps.empty() && size_of(result_) == 2) {
    all.push_back({storing_pieces(thorough, StoredPieces::kAsKnownKernelsDo), "",
                   "it kept partial sums in the 16-bit output"});
    if (rounds_steps_) {
      all.push_back({storing_pieces(thorough, StoredPieces::kAnywhere), "",
                     "its errors are as large as those of partial sums in 16 bits",
                     Fit::kNoiseLike});
    }
  }
  if (method_ == Method::kUnknown && plan_.moments) {
    all.push_back({thorough, "", "its errors are those of a variance computed as E[x^2] - mean^2"});
    all.back().arithmetic.one_pass_variance = true;
  }

  add_half_steps(all, thorough);
  // Where TF32 is permitted, the transforms may still run in float32, with errors to match.
  if (product_ && usual.arithmetic.operand_roundoff > 0) add_transforms(all, {strict_}, false);
  if (product_) add_transforms(all, usual, true);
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
    if (half_operands && size_of(result_) == 2 && !plan_.taps.empty()) {
      to.push_back({storing_pieces(usual, StoredPieces::kAnywhere),
                    std::string(name) + " partial sums", "", Fit::kNoiseLike});
    }
    // Several threads' 16-bit sums may be added up in a wider gradient.
    if (half_gradient_) half.result = usual.result;
    for (const Fit fit : {Fit::kEmulated, Fit::kGeneral})
      to.push_back({summing_in(half, format), std::string(name) + " accumulation", "", fit});
  }
}

std::vector<Hypothesis> Hypotheses::forbidden() const {
  std::vector<Hypothesis> all;
  if (!is_float(result_) || call_.layer->permissions.tolerance) return all;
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
                       !tf32_ && !bf16_ && roundoff_in(tf32_format()) > 0;
  if (narrows && product_) add_emulations(all, kTf32);
  if (!half_sums_) add_half_formats(all, usual);
  if (narrows) {
    all.push_back({with_roundoff(usual, tf32_format().roundoff()), std::string("tf32") + kOrTheLike,
                   "", Fit::kGeneral});
  }
  return all;
}

}  // namespace firstdiff
