// How the referee supposes that a layer was computed. Also compiled as GPU code.
#pragma once

#include "kernels/core/math.h"

namespace firstdiff {

/// An honest error may reach this multiple of the expected noise. docs/internals/referee.md derives
/// it.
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
  bool is_guess = false;    ///< Nothing says that such an algorithm really ran.
  bool is_evident = false;  ///< Winograd is known to have run, or has left its mark.
  double roundoff = 0;      ///< Of Winograd's transformed values, if they are narrowed.

  bool operator==(const Transform&) const = default;
};

/// A cheaper way to compute an op, which loses accuracy.
enum class Shortcut : int32_t {
  kNone,
  kOnePassVariance,  ///< E[x^2] - mean^2, which cancels (ops/norm_moments.h).
  kKnownPieces,      ///< A sum is kept in the output where known kernels do so (ops/stored_sum.h).
  kAnyPieces,        ///< The same, after any tap or image.
  kStoredScan,       ///< Every partial sum of a scan has the output's dtype (ops/cumsum.cpp).
  kFewSteps,         ///< A few steps that do not cancel have the output's dtype (ruling.h).
};

/// What passes in place of the derived bounds, or beyond them (ruling.h).
struct Acceptance {
  /// If set, a float may be off by absolute + relative * |reference|, and by nothing else.
  bool by_tolerance = false;
  /// Every explanation has been tried, so a disputed element that fails counts as not judged.
  bool concedes = false;
  double relative = 0;
  double absolute = 0;

  bool operator==(const Acceptance&) const = default;
};

/// How the referee follows its own sums, to learn from them (sum.h). No bound depends on it.
struct SumTrace {
  /// If not 0, they are rounded to Arithmetic::compute after this many terms.
  int32_t rounds_every = 0;
  /// If not 0, rounded sums start afresh after this many terms, as threads that share a sum do.
  int32_t run_length = 0;
  double* terms = nullptr;  ///< If not null, the terms are written here.

  bool operator==(const SumTrace&) const = default;
};

struct Arithmetic {
  FloatFormat compute = format_of(DType::kFloat32);  ///< Of every step and every running sum.
  FloatFormat result = format_of(DType::kFloat32);   ///< Outputs are values of this format.

  /// Each operand may be off by this relative error, in a way that the referee does not know.
  double operand_roundoff = 0;

  /// Sums may run on tensor cores, which truncate instead of rounding.
  bool truncating = false;

  /// Walk each sum again for roundings that lean one way and for large partial sums. Slow.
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
