// A copy of random values. Values that could have been drawn are their own reference, and any
// others get the nearest that could.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::drawn {

struct Reference {
  static constexpr const char* kModule = "drawn";
  /// The sums of x - mean and of its square: in each block, and then their averages over all.
  enum Stage { kBlocks, kAverages, kStages };
  /// A healthy generator fails a test of a moment with a probability below 2 exp(-kTail).
  static constexpr double kTail = 25;

  double low = -kInfinity;
  double high = kInfinity;
  bool whole = false;
  int64_t block = 0;  ///< Zero if the moments are not tested.
  double mean = 0;
  double deviation = 0;  ///< For whole numbers, half their range, which bounds it.

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (block == 0) return 0;
    return stage == kBlocks ? (context.input(0).size + block - 1) / block : 1;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    const int64_t size = context.input(0).size;
    Row sums{};
    if (stage == kAverages) {
      for (int64_t i = 0; i < table_rows(context, kBlocks); ++i) {
        sums[0] += context.table(kBlocks, i, 0) / static_cast<double>(size);
        sums[1] += context.table(kBlocks, i, 1) / static_cast<double>(size);
      }
      return sums;
    }
    for (int64_t i = row * block; i < (row + 1) * block && i < size; ++i) {
      const double x = context.value(0, i);
      // An impossible value fails by itself, and must not make the others fail.
      const double offset = x == nearest_possible(x) ? x - mean : 0;
      sums[0] += offset;
      sums[1] += offset * offset;
    }
    return sums;
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Estimate x = context.broadcast(0, position);
    const bool fits = block == 0 || moments_fit(context);
    const double y = nearest_possible(fits ? x.value : with_right_moments(position));
    if (y == x.value) return x;
    return is_float(context.result().dtype) ? Estimate{y} : exact_integer(to_integer(y));
  }

 private:
  [[nodiscard]] double nearest_possible(double x) const {
    const double number = is_nan(x) ? 0 : x;
    return math::clamp(whole ? math::nearest(number) : number, low, high);
  }

  /// The mean's bound is Hoeffding's, and the spread's is that of Laurent and Massart for a sum of
  /// squared normal values, whose tails are wider than those of uniform ones.
  [[nodiscard]] bool moments_fit(const Context& context) const {
    const double share = kTail / static_cast<double>(context.input(0).size);
    const double rounding =
        whole ? 0 : context.arithmetic.result.spacing(magnitude(mean) + 4 * deviation);
    const double mean_error = magnitude(context.table(kAverages, 0, 0));
    if (mean_error > deviation * math::sqrt(2 * share) + rounding) return false;
    if (whole) return true;
    const double spread = math::sqrt(context.table(kAverages, 0, 1));
    const double least = math::sqrt(math::max(0.0, 1 - 2 * math::sqrt(share)));
    const double most = math::sqrt(1 + 2 * math::sqrt(share) + 2 * share);
    return spread >= deviation * least - rounding && spread <= deviation * most + rounding;
  }

  /// One of a pattern of values that has the moments which the draws lack.
  [[nodiscard]] double with_right_moments(int64_t position) const {
    if (!whole) return position % 2 == 0 ? mean + deviation : mean - deviation;
    const auto before = static_cast<double>(position);
    return math::floor((before + 1) * mean) - math::floor(before * mean);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const DType dtype = signature.dtype();
  const double largest = is_float(dtype) ? format_of(dtype).largest() : kInfinity;
  Reference reference{signature.real("min", -largest), signature.real("max", largest),
                      signature.flag("whole")};
  if (is_nan(reference.low) || is_nan(reference.high) || reference.low > reference.high) {
    signature.reject("nothing lies between {} and {}", reference.low, reference.high);
  }
  if (signature.has("mean")) {
    const auto size = static_cast<double>(signature.input(0).count());
    reference.block = 16 + static_cast<int64_t>(math::sqrt(size));
    reference.mean = signature.real("mean");
    reference.deviation =
        reference.whole ? (reference.high - reference.low) / 2 : signature.real("deviation");
    if (!is_finite(reference.mean) || !is_finite(reference.deviation) || reference.deviation < 0)
      signature.reject("it needs a finite mean and deviation");
  }
  return {reference, dtype, signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"drawn", plan}}; }
#endif

}  // namespace firstdiff::ops::drawn
