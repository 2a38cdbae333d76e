// Comparing an element with its estimate, and counting the results. Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/reference/product.h"

namespace firstdiff {

/// Outputs and guard zones are filled with this byte before a layer runs. It is NaN in every float
/// dtype but the fnuz kinds of float8.
constexpr uint8_t kMarkerByte = 0xFF;

constexpr bool is_marker(DType dtype, uint64_t bits) {
  return bits == ~uint64_t{0} >> unused_bits(dtype);
}

/// Errors are binned by excess / slack, where the excess is what the output's own rounding does not
/// explain. Bin 0 has no excess, and the last bin has the elements without a measurable error.
constexpr int kBinsPerOctave = 4;
constexpr int kOctavesBelowSlack = 20;
constexpr int kBins = 96;

struct ElementVerdict {
  bool right = true;
  bool nonfinite = false;
  bool invalid = false;
  bool unspecified = false;
  double ratio = 0;  ///< error / expected noise; infinite if the two cannot be subtracted.
  int bin = kBins - 1;
};

inline int bin_of(double excess, double slack) {
  if (excess <= 0) return 0;
  const auto octaves = static_cast<int64_t>(bits_of(excess / slack) >> 50U) - 1023 * kBinsPerOctave;
  return static_cast<int>(
      math::clamp<int64_t>(octaves + kOctavesBelowSlack * kBinsPerOctave, 1, kBins - 2));
}

/// Whether a float8 stands rightly for a number between `low` and `high` that is outside its range.
/// Some kernels saturate, and others give a NaN if the format has no infinity.
inline bool stands_for_overflow(const FloatFormat& format, double low, double high, double value) {
  const bool above = round_to(format, high) == kInfinity;
  const bool below = round_to(format, low) == -kInfinity;
  if (is_nan(value)) return format.special != SpecialCodes::kIeee && (above || below);
  if (format.special == SpecialCodes::kUnsigned && value == format.smallest_normal())
    return low < value;
  return (above && value == format.largest()) || (below && value == -format.largest());
}

/// A float is right if it is the rounding of some number within the slack of the reference.
inline ElementVerdict judge_float(const FloatFormat& format, const Estimate& estimate,
                                  double value) {
  ElementVerdict verdict{.nonfinite = !is_finite(value)};
  // A slack that has overflowed would accept anything, so it counts as 0.
  const double slack = is_finite(estimate.slack) ? estimate.slack : 0;
  if (format.is_float8() &&
      stands_for_overflow(format, estimate.value - slack, estimate.value + slack, value))
    return verdict;
  if (!is_finite(estimate.value)) {
    verdict.right = is_nan(estimate.value) ? is_nan(value) : value == estimate.value;
  } else {
    verdict.right = value >= round_to(format, estimate.value - slack) &&
                    value <= round_to(format, estimate.value + slack) &&
                    value == round_to(format, value);
    if (!verdict.nonfinite) {
      const double error = magnitude(value - estimate.value);
      const double half_step = format.spacing(estimate.value) / 2;
      const double noise = estimate.rounding + (slack - estimate.rounding) / kNoiseMultiple;
      if (error > 0) verdict.ratio = error / (half_step + noise);
      if (slack > 0 && (estimate.value != 0 || error > 0))
        verdict.bin = bin_of(error - half_step, slack);
      return verdict;
    }
  }
  if (!verdict.right && verdict.nonfinite && estimate.exemption != Exemption::kNone) {
    verdict.right = true;
    verdict.invalid = estimate.exemption >= Exemption::kDoubtful;
  }
  if (!verdict.right) verdict.ratio = kInfinity;
  return verdict;
}

/// The estimate with the user's tolerance in place of its slack.
inline Estimate within_tolerance(const Arithmetic& arithmetic, const Estimate& estimate) {
  // Infinity is still right where the float64 result rounds to it.
  const double rounded = round_to(arithmetic.result, estimate.value);
  return {
      is_finite(rounded) ? estimate.value : rounded,
      arithmetic.acceptance.absolute + arithmetic.acceptance.relative * magnitude(estimate.value),
      0, estimate.exemption};
}

/// Widens the slack of an inexact result by two steps of its dtype, or by twice the noise that
/// computing in that dtype would bring if that is less.
inline Estimate with_few_steps(const Arithmetic& arithmetic, Estimate estimate) {
  if (estimate.slack <= arithmetic.underflow()) return estimate;
  const double noise = (estimate.slack - estimate.rounding) / kNoiseMultiple;
  const double coarser = arithmetic.result.roundoff() / arithmetic.compute.roundoff();
  estimate.allow_rounding(2 *
                          math::min(arithmetic.result.spacing(estimate.value), noise * coarser));
  return estimate;
}

/// The estimate that a float is compared with, after the tolerance or the shortcut is applied.
inline Estimate as_accepted(const Arithmetic& arithmetic, const Estimate& estimate) {
  if (arithmetic.acceptance.by_tolerance) return within_tolerance(arithmetic, estimate);
  return arithmetic.shortcut == Shortcut::kFewSteps ? with_few_steps(arithmetic, estimate)
                                                    : estimate;
}

/// The estimate as an element of `dtype`. The bits above the dtype's width may have any value.
inline uint64_t encode(DType dtype, const Estimate& estimate) {
  if (is_float(dtype) && !estimate.bitwise) return encode(dtype, estimate.value);
  if (dtype == DType::kBool) return estimate.integer != 0 ? 1 : 0;
  return static_cast<uint64_t>(estimate.integer);
}

inline ElementVerdict judge_element(const Context& context, const Estimate& estimate,
                                    int64_t position) {
  const Operand& result = context.result();
  const uint64_t bits = result.bits(result.at(position));
  const double value = decode(result.dtype, bits);
  if (estimate.exemption >= Exemption::kUnspecified) {
    return {.nonfinite = !is_finite(value),
            .invalid = estimate.exemption == Exemption::kInvalid,
            .unspecified = true};
  }
  const Arithmetic& arithmetic = context.arithmetic;
  const bool by_value = is_float(result.dtype) && !estimate.bitwise;
  if (by_value && arithmetic.acceptance.by_tolerance)
    return judge_float(FloatFormat{}, within_tolerance(arithmetic, estimate), value);
  if (by_value) {
    const ElementVerdict verdict =
        judge_float(arithmetic.result, as_accepted(arithmetic, estimate), value);
    const bool skipped = !verdict.right && arithmetic.acceptance.skips_disputed &&
                         estimate.exemption == Exemption::kDisputed;
    return skipped ? ElementVerdict{.invalid = true} : verdict;
  }
  const unsigned unused = unused_bits(result.dtype);
  const bool right = bits << unused == encode(result.dtype, estimate) << unused;
  return {.right = right, .nonfinite = !is_finite(value), .ratio = right ? 0 : kInfinity};
}

struct TileVerdict {
  ElementVerdict verdict;
  bool is_doubtful = true;
};

/// Judges a product's element from a tile's sums. A tile's squares may overflow or underflow, and
/// its sums are never thorough, so a doubtful element must be computed again on its own.
template <class Reference>
TileVerdict judge_by_sums(const Reference& reference, const Context& context, int64_t position,
                          double total, double squares) {
  if (!is_finite(squares) || !is_finite(total)) return {};
  const Arithmetic& arithmetic = context.arithmetic;
  // With this margin, an element that fails here also fails with exactly summed squares.
  Sum sum{total, squares * 1.01, reference.size.depth};
  for (;;) {
    const ElementVerdict verdict =
        judge_element(context, reference.finish(context, position, sum), position);
    if (verdict.right || (squares > 1e-25 && !arithmetic.thorough)) return {verdict, false};
    // A thorough sum has at least this drift, which is most of that of a long one on tensor cores.
    const double least_drift = arithmetic.thorough ? drift_with(arithmetic, sum, 0) : 0;
    if (!(least_drift > sum.drift)) return {};
    sum.drift = least_drift;
  }
}

template <class Reference>
ElementVerdict judge_from_tile(const Reference& reference, const Context& context, int64_t position,
                               double total, double squares) {
  const auto [verdict, is_doubtful] = judge_by_sums(reference, context, position, total, squares);
  return is_doubtful ? judge_element(context, reference.element(context, position), position)
                     : verdict;
}

/// A size and a position in one word, so that an atomic maximum finds the largest and, among equal
/// ones, the first. The size keeps 16 bits of its fraction.
constexpr unsigned kPositionBits = 40;
constexpr uint64_t kPositionMask = (uint64_t{1} << kPositionBits) - 1;
inline uint64_t rank_of(double size, int64_t position) {
  const uint64_t bits = encode_float32(is_nan(size) ? kInfinity : size) >> 7U;
  return bits << kPositionBits | (kPositionMask - static_cast<uint64_t>(position));
}
inline int64_t ranked_position(uint64_t rank) {
  return static_cast<int64_t>(kPositionMask - (rank & kPositionMask));
}
inline double ranked_size(uint64_t rank) {
  return decode(DType::kFloat32, rank >> kPositionBits << 7U);
}

/// Each member except `failing` is a maximum of rank_of(), or 0 if there was no such element.
struct Extremes {
  uint64_t failing = 0;
  uint64_t first_failing = 0;
  uint64_t worst_failing = 0;
  uint64_t first_nonfinite = 0;
  uint64_t first_invalid = 0;
  uint64_t first_unspecified = 0;
  uint64_t noisiest = 0;  ///< The element with the largest finite ratio.

  void add(const ElementVerdict& verdict, int64_t position) {
    if (verdict.nonfinite) first_nonfinite = math::max(first_nonfinite, rank_of(0, position));
    if (verdict.invalid) first_invalid = math::max(first_invalid, rank_of(0, position));
    if (verdict.unspecified) first_unspecified = math::max(first_unspecified, rank_of(0, position));
    if (is_finite(verdict.ratio)) noisiest = math::max(noisiest, rank_of(verdict.ratio, position));
    if (verdict.right) return;
    ++failing;
    first_failing = math::max(first_failing, rank_of(0, position));
    worst_failing = math::max(worst_failing, rank_of(verdict.ratio, position));
  }

  void merge(const Extremes& other) {
    failing += other.failing;
    first_failing = math::max(first_failing, other.first_failing);
    worst_failing = math::max(worst_failing, other.worst_failing);
    first_nonfinite = math::max(first_nonfinite, other.first_nonfinite);
    first_invalid = math::max(first_invalid, other.first_invalid);
    first_unspecified = math::max(first_unspecified, other.first_unspecified);
    noisiest = math::max(noisiest, other.noisiest);
  }
};

struct ErrorStatistics {
  Extremes extremes;
  std::array<uint64_t, kBins> histogram{};  ///< Counts every element once.

  void merge(const ErrorStatistics& other) {
    extremes.merge(other.extremes);
    for (int bin = 0; bin < kBins; ++bin) histogram[bin] += other.histogram[bin];
  }
};

}  // namespace firstdiff
