// How the referee supposes that a layer was computed. Also compiled as GPU code.
#pragma once

#include "kernels/core/math.h"

namespace firstdiff {

/// A correct result may be off by this multiple of the expected noise (docs/internals/referee.md).
constexpr double kNoiseMultiple = 8;

/// Products round their operands to `format` in exactly this way, and the referee does the same.
struct Narrowing {
  enum Way : int32_t { kNone, kNearestEven, kNearestAway, kTruncated };

  Way way = kNone;
  FloatFormat format;

  bool operator==(const Narrowing&) const = default;
  explicit operator bool() const { return way != kNone; }

  [[nodiscard]] double of(double x) const {
    if (way == kNone || !is_finite(x)) return x;
    if (way == kNearestEven) return round_to(format, x);
    const double step = format.spacing(x);
    const double nudge = way == kNearestAway ? __builtin_copysign(0.5, x) : 0;
    return math::trunc(x / step + nudge) * step;
  }
};

/// Which other elements an output's rounding errors may come from.
enum class Spread : int32_t { kNone, kTile, kPlane };

/// A convolution by Winograd's algorithm or by FFT (ops/transforms.h).
struct Transform {
  Spread spread = Spread::kNone;
  bool is_guess = false;    ///< It is not known that such an algorithm ran.
  bool is_evident = false;  ///< Winograd is known to have run, or the errors show it.
  double roundoff = 0;      ///< The roundoff of Winograd's transformed values, if narrowed.

  bool operator==(const Transform&) const = default;
};

/// A cheaper way to compute an op, which loses accuracy.
enum class Shortcut : int32_t {
  kNone,
  kOnePassVariance,  ///< E[x^2] - mean^2, which cancels (ops/norm_moments.h).
  kKnownPieces,      ///< A sum is kept in the output where known kernels do so (ops/stored_sum.h).
  kAnyPieces,        ///< A sum is kept in the output after any tap or image.
  kStoredScan,       ///< Every partial sum of a scan has the output's dtype (ops/cumsum.cpp).
  kFewSteps,        ///< A few steps that do not cancel have the output's dtype (element_verdict.h).
  kSaturatedPairs,  ///< Pairs of 8-bit products are added in 16 bits (ops/integer_product.h).
};

/// Options that accept results by other rules than the derived bounds (element_verdict.h).
struct Acceptance {
  /// If set, a float may be off by absolute + relative * |reference|, and by nothing else.
  bool by_tolerance = false;
  /// A failing element that is Exemption::kDisputed counts as not judged. This is the last resort.
  bool skips_disputed = false;
  double relative = 0;
  double absolute = 0;

  bool operator==(const Acceptance&) const = default;
};

/// Makes the referee imitate a rounded sum, or record its terms (sum.h). No bound depends on it.
struct SumTrace {
  /// If not 0, the sum is rounded to Arithmetic::compute after every so many terms.
  int32_t rounds_every = 0;
  /// If not 0, rounded sums start afresh after this many terms, as threads that share a sum do.
  int32_t run_length = 0;
  double* terms = nullptr;  ///< If not null, the terms are written here.

  bool operator==(const SumTrace&) const = default;
};

struct Arithmetic {
  FloatFormat compute = format_of(DType::kFloat32);  ///< The format of steps and running sums.
  FloatFormat result = format_of(DType::kFloat32);   ///< Outputs are values of this format.

  /// Each operand may be off by this relative error, in a way that the referee does not know.
  double operand_roundoff = 0;

  /// Sums may run on tensor cores, which truncate instead of rounding.
  bool truncating = false;

  /// Each sum is walked again, to find biased roundings and large partial sums. This is slow.
  bool thorough = false;

  Narrowing narrowing;
  Transform transform;
  Shortcut shortcut = Shortcut::kNone;

  Acceptance acceptance;
  SumTrace trace;

  bool operator==(const Arithmetic&) const = default;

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
