// Faults of a chosen size in a product's output.
#pragma once

#include "tests/sweep/cases.h"

namespace firstdiff::sweep {

enum class Damage { kTerm, kTap, kChannel, kShiftedTile, kStaleTile, kTail, kBit, kHalfSums };
constexpr auto enum_names(Damage /*tag*/) {
  return std::array{"dropped term", "dropped tap",    "dropped channel", "shifted tile",
                    "stale tile",   "unwritten tail", "flipped bit",     "16-bit sums"};
}

/// A layer without a bias that has run, with its float64 result and each element's likely error:
///   u_out * |y| + (u_in + 2^-24 * sqrt(K)) * (L2 + |y|) + the subnormal step
class Damager {
 public:
  Damager(Backend& backend, const Case& tried, const testing::LayerBench& bench);

  [[nodiscard]] const std::vector<double>& healthy() const { return healthy_; }

  /// The output with the damage scaled so that its largest part is about `size` likely errors.
  /// 16-bit sums have the size that they have. Empty if the damage does not suit the layer.
  std::vector<double> damaged(Damage damage, double size);

  /// The largest change, in likely errors.
  [[nodiscard]] double size_of(const std::vector<double>& output) const;

 private:
  int64_t below(int64_t end);
  std::vector<double> in_float64(const std::vector<double>& x, const std::vector<double>& w);
  std::vector<double> dropped(Damage damage);
  std::vector<double> misplaced(Damage damage);
  std::vector<double> with_flipped_bit(double size);
  std::vector<double> with_half_sums();

  const Case& case_;
  testing::LayerBench wide_;
  std::vector<double> x_;
  std::vector<double> w_;
  std::vector<double> healthy_;
  std::vector<double> exact_;
  std::vector<double> likely_;
  uint64_t draws_ = 0;
};

}  // namespace firstdiff::sweep
