// Holding an element against its estimate, and counting the results. Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/reference/product.h"

namespace firstdiff {

/// Outputs and guard zones are filled with this byte before a layer runs: NaN in every float dtype.
constexpr uint8_t kMarkerByte = 0xFF;

constexpr bool is_marker(DType dtype, uint64_t bits) {
  return bits == ~uint64_t{0} >> static_cast<unsigned>(64 - 8 * size_of(dtype));
}

/// Errors are binned by excess / slack, where the excess is what the output's own rounding does not
/// explain. Bin 0 has no excess, and the last bin has the elements that tell nothing.
constexpr int kBinsPerOctave = 4;
constexpr int kOctavesBelowSlack = 20;
constexpr int kBins = 96;

struct Ruling {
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

/// A float is right if it is the rounding of some number within the slack of the reference.
inline Ruling rule_on_float(const FloatFormat& format, const Estimate& estimate, double value) {
  Ruling ruling{.nonfinite = !is_finite(value)};
  if (!is_finite(estimate.value)) {
    ruling.right = is_nan(estimate.value) ? is_nan(value) : value == estimate.value;
  } else {
    // A slack that overflowed vouches for nothing.
    const double slack = is_finite(estimate.slack) ? estimate.slack : 0;
    ruling.right = value >= round_to(format, estimate.value - slack) &&
                   value <= round_to(format, estimate.value + slack) &&
                   value == round_to(format, value);
    if (!ruling.nonfinite) {
      const double error = magnitude(value - estimate.value);
      const double half_step = format.spacing(estimate.value) / 2;
      const double noise = estimate.rounding + (slack - estimate.rounding) / kNoiseMultiple;
      if (error > 0) ruling.ratio = error / (half_step + noise);
      if (slack > 0 && (estimate.value != 0 || error > 0))
        ruling.bin = bin_of(error - half_step, slack);
      return ruling;
    }
  }
  if (!ruling.right && ruling.nonfinite && estimate.leeway != Leeway::kNone) {
    ruling.right = true;
    ruling.invalid = estimate.leeway >= Leeway::kDoubtful;
  }
  if (!ruling.right) ruling.ratio = kInfinity;
  return ruling;
}

/// The estimate with the user's tolerance in place of its slack.
inline Estimate within_tolerance(const Arithmetic& arithmetic, const Estimate& estimate) {
  // Infinity is still right where the float64 result rounds to it.
  const double rounded = round_to(arithmetic.result, estimate.value);
  return {
      is_finite(rounded) ? estimate.value : rounded,
      arithmetic.acceptance.absolute + arithmetic.acceptance.relative * magnitude(estimate.value),
      0, estimate.leeway};
}

/// Allows a result that is rounded at all to be two steps of its dtype further off, or less if its
/// slack would be less in that dtype.
inline Estimate with_few_steps(const Arithmetic& arithmetic, Estimate estimate) {
  if (estimate.slack <= arithmetic.underflow()) return estimate;
  const double noise = (estimate.slack - estimate.rounding) / kNoiseMultiple;
  const double coarser = arithmetic.result.roundoff() / arithmetic.compute.roundoff();
  estimate.allow_rounding(2 *
                          math::min(arithmetic.result.spacing(estimate.value), noise * coarser));
  return estimate;
}

/// The estimate that a float is held against.
inline Estimate as_accepted(const Arithmetic& arithmetic, const Estimate& estimate) {
  if (arithmetic.acceptance.by_tolerance) return within_tolerance(arithmetic, estimate);
  return arithmetic.shortcut == Shortcut::kFewSteps ? with_few_steps(arithmetic, estimate)
                                                    : estimate;
}

/// The bits that an estimate gives in an output of `dtype`, above which any may be set.
inline uint64_t encode(DType dtype, const Estimate& estimate) {
  if (is_float(dtype) && !estimate.bitwise) return encode(dtype, estimate.value);
  if (dtype == DType::kBool) return estimate.integer != 0 ? 1 : 0;
  return static_cast<uint64_t>(estimate.integer);
}

inline Ruling rule(const Context& context, const Estimate& estimate, int64_t position) {
  const Operand& result = context.result();
  const uint64_t bits = result.bits(result.at(position));
  const double value = decode(result.dtype, bits);
  if (estimate.leeway >= Leeway::kUnspecified) {
    return {.nonfinite = !is_finite(value),
            .invalid = estimate.leeway == Leeway::kInvalid,
            .unspecified = true};
  }
  const Arithmetic& arithmetic = context.arithmetic;
  const bool by_value = is_float(result.dtype) && !estimate.bitwise;
  if (by_value && arithmetic.acceptance.by_tolerance)
    return rule_on_float(FloatFormat{}, within_tolerance(arithmetic, estimate), value);
  if (by_value) {
    const Ruling ruling =
        rule_on_float(arithmetic.result, as_accepted(arithmetic, estimate), value);
    const bool conceded =
        !ruling.right && arithmetic.acceptance.concedes && estimate.leeway == Leeway::kDisputed;
    return conceded ? Ruling{.invalid = true} : ruling;
  }
  const auto unused = static_cast<unsigned>(64 - 8 * size_of(result.dtype));
  const bool right = bits << unused == encode(result.dtype, estimate) << unused;
  return {.right = right, .nonfinite = !is_finite(value), .ratio = right ? 0 : kInfinity};
}

/// Rules on a product's element from a tile's sums. A tile's squares may have lost range, and it
/// cannot be thorough, so in doubt the element is computed on its own.
template <class Reference>
Ruling rule_on_tile(const Reference& reference, const Context& context, int64_t position,
                    double total, double squares) {
  if (is_finite(squares) && is_finite(total)) {
    // The margin keeps whatever fails here failing when the squares are summed exactly.
    const Sum sum{total, squares * 1.01, reference.size.depth};
    const Ruling ruling = rule(context, reference.finish(context, position, sum), position);
    if (ruling.right || (squares > 1e-25 && !context.arithmetic.thorough)) return ruling;
  }
  return rule(context, reference.element(context, position), position);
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

/// Each member but the count is a maximum of ranks, and 0 if there was no such element.
struct Extremes {
  uint64_t failing = 0;
  uint64_t first_failing = 0;
  uint64_t worst_failing = 0;
  uint64_t first_nonfinite = 0;
  uint64_t first_invalid = 0;
  uint64_t first_unspecified = 0;
  uint64_t noisiest = 0;  ///< Among finite errors.

  void add(const Ruling& ruling, int64_t position) {
    if (ruling.nonfinite) first_nonfinite = math::max(first_nonfinite, rank_of(0, position));
    if (ruling.invalid) first_invalid = math::max(first_invalid, rank_of(0, position));
    if (ruling.unspecified) first_unspecified = math::max(first_unspecified, rank_of(0, position));
    if (is_finite(ruling.ratio)) noisiest = math::max(noisiest, rank_of(ruling.ratio, position));
    if (ruling.right) return;
    ++failing;
    first_failing = math::max(first_failing, rank_of(0, position));
    worst_failing = math::max(worst_failing, rank_of(ruling.ratio, position));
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

struct Tally {
  Extremes extremes;
  std::array<uint64_t, kBins> histogram{};  ///< Counts every element once.

  void merge(const Tally& other) {
    extremes.merge(other.extremes);
    for (int bin = 0; bin < kBins; ++bin) histogram[bin] += other.histogram[bin];
  }
};

}  // namespace firstdiff
