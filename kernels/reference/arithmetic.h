// How the referee supposes that a layer was computed. Also compiled as GPU code.
#pragma once

#include "kernels/reference/math.h"

namespace firstdiff {

/// An honest error may reach this multiple of the expected noise. docs/referee.md derives it.
constexpr double kNoiseMultiple = 8;

/// How a product's operands lose their low bits.
enum class Narrowing : int32_t { kNone, kNearestEven, kNearestAway, kTruncated };

/// Which other elements an output's rounding errors may come from.
enum class Spread : int32_t { kNone, kTile, kPlane };

/// Where a convolution may keep its running sum in the output's dtype (ops/stored_sum.h).
enum class StoredPieces : int32_t { kNone, kAsKnownKernelsDo, kAnywhere };

struct Arithmetic {
  FloatFormat compute = format_of(DType::kFloat32);  ///< Of every step and every running sum.
  FloatFormat result = format_of(DType::kFloat32);   ///< Outputs are values of this format.

  /// Each operand may be off by this relative error, in a way that the referee does not know.
  double operand_roundoff = 0;

  /// Products round their operands to `narrow` in exactly this way, and the referee does the same.
  Narrowing narrowing = Narrowing::kNone;
  FloatFormat narrow;

  Spread spread = Spread::kNone;
  bool spread_is_guess = false;    ///< Nothing says that such an algorithm really ran.
  bool tiles_are_evident = false;  ///< Winograd is known to have run, or has left its mark.
  double transform_roundoff = 0;   ///< Of Winograd's transformed values, if they are narrowed.

  /// Sums may run on tensor cores, which truncate instead of rounding.
  bool truncating = false;

  /// A variance may be E[x^2] - mean^2, which cancels. Needs `thorough`.
  bool one_pass_variance = false;

  StoredPieces stored_pieces = StoredPieces::kNone;  ///< Needs `thorough`.

  /// Every explanation has been tried, so a disputed element that fails counts as not judged.
  bool concedes = false;

  /// Walk each sum again for roundings that lean one way and for large partial sums. Slow.
  bool thorough = false;

  /// The referee rounds its own running sums to `compute`, to see how large that error is.
  bool rounds_sums = false;
  /// They are rounded after this many terms, as tensor cores take several at a time.
  int32_t rounds_every = 1;
  /// If not 0, those sums start afresh after this many terms, as threads that share a sum do.
  int32_t run_length = 0;

  /// If set, a float may be off by absolute + relative * |reference|, and by nothing else.
  bool overridden = false;
  double relative = 0;
  double absolute = 0;

  /// If not null, a product's terms are also written here.
  double* term_log = nullptr;

  bool operator==(const Arithmetic&) const = default;

  [[nodiscard]] double narrowed(double x) const {
    if (narrowing == Narrowing::kNone || !is_finite(x)) return x;
    if (narrowing == Narrowing::kNearestEven) return round_to(narrow, x);
    const double step = narrow.spacing(x);
    const double nudge = narrowing == Narrowing::kNearestAway ? __builtin_copysign(0.5, x) : 0;
    return math::trunc(x / step + nudge) * step;
  }

  /// The allowed error of a few steps of arithmetic on numbers of size `scale`. `sensitivity` is
  /// the sum of |operand * derivative|. The last term allows subnormals to be flushed to zero.
  [[nodiscard]] double slack(double scale, double sensitivity) const {
    const double operands = operand_roundoff > 0 ? 2 * operand_roundoff * sensitivity : 0;
    return kNoiseMultiple * compute.roundoff() * scale + operands + underflow();
  }
  [[nodiscard]] double slack(double scale) const { return slack(scale, scale); }

  [[nodiscard]] double underflow() const {
    return compute.min_exponent > -126 ? compute.spacing(0) : compute.smallest_normal();
  }
};

}  // namespace firstdiff
