// Whether rounding explains the difference between two tensors that different calls have made.
// docs/reference/two-programs.md gives the rules.
#pragma once

#include "compare/align/calls.h"
#include "compare/align/padding.h"
#include "compare/align/recomputation.h"

namespace firstdiff::align {

/// No estimate of rounding lets a larger typical distance pass. Only an error that was measured
/// does.
constexpr double kLargestEstimate = 0.05;

struct Likeness {
  Standing standing = Standing::kUnclear;  ///< Or kTested, or kDiffers.
  bool is_exact = false;                   ///< Both sides were computed again from the same values.
  std::optional<Distance> stored;          ///< Between the two recorded tensors.
  Distance measured;                       ///< What decided it.
  Distance allowed;
  std::string obstacle;  ///< Why it is unclear.
};

class LikenessTest {
 public:
  LikenessTest(const Runs& runs, const Links& links, const Sources& sources, Calls& calls);

  /// The views must have one number of elements. Those that `padding` marks do not count.
  Likeness of(const Both<TensorId>& views, const Stretch& stretch,
              const PaddingMask* padding = nullptr);
  /// The same, from the stored values alone.
  Likeness at_a_glance(const Both<TensorId>& views, const Stretch& stretch);
  /// As at_a_glance(), for a caller that knows how much rounding to expect.
  Likeness against(const Distance& allowed, const Both<TensorId>& views,
                   const PaddingMask* padding);

  [[nodiscard]] std::optional<Distance> stored_distance(const Both<TensorId>& views) const;
  /// Whether the stored values are equal. Digests decide that for two writes of one type.
  [[nodiscard]] bool are_equal(const Both<TensorId>& views) const;
  /// All values of a view. They are computed again if the bundle lacks them and that is affordable.
  std::optional<Values> whole_values(size_t side, TensorId view);

  /// How far rounding may have moved the stretch's results, judged by its length and its start.
  Distance usual_rounding(const Stretch& stretch);
  Both<double> roundoffs(const Stretch& stretch);

 private:
  /// What a test of two views needs more than once.
  struct Case {
    Both<TensorId> views;
    const Stretch& stretch;
    const PaddingMask* padding;
    Both<std::optional<Values>> stored;
    Both<double> roundoff;
    Likeness likeness;
  };

  Case open_case(const Both<TensorId>& views, const Stretch& stretch, const PaddingMask* padding);
  [[nodiscard]] std::optional<Values> counted(const Case& it, std::optional<Values> values) const;
  Distance distance_at_start(const Stretch& stretch);
  bool recompute_both(Case& it, bool is_needed);
  bool recompute_one(Case& it);
  void judge_stored(Case& it, const Distance& allowed);
  [[nodiscard]] bool may_jump(const Stretch& stretch) const;
  Recomputation& recomputation(size_t side, size_t supplier) {
    return recomputations_[2 * side + supplier];
  }
  std::optional<Values> recomputed(size_t side, size_t supplier, TensorId view);

  const Runs& runs_;
  Calls& calls_;
  std::vector<Recomputation> recomputations_;
  std::map<Both<TensorId>, Distance> starts_;
  double needed_work_ = 0;
  double optional_work_ = 0;
};

Distance larger(const Distance& a, const Distance& b);
bool exceeds(const Distance& distance, const Distance& allowed);
Distance scaled(const Distance& distance, double factor, double added = 0);

}  // namespace firstdiff::align
