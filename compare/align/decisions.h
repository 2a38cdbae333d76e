// Following what a changed decision goes on to change, until that fades or reaches a result.
#pragma once

#include <limits>
#include <utility>

#include "compare/align/likeness.h"
#include "compare/align/margin.h"
#include "compare/align/results.h"
#include "compare/result/alignment.h"

namespace firstdiff::align {

/// Whether a changed decision that the programs have read may have led them on in different ways.
enum class Steering {
  kNone,
  kPossible,  ///< They have read only a number that thresholds went into, such as a count.
  kLikely,    ///< They have read a bool or a pick.
};

class Decisions {
 public:
  Decisions(const Runs& runs, const Pairing& pairing, LikenessTest& likeness, Calls& calls);

  /// Call it for every layer, in order. What a changed value goes into may be changed too.
  void pass_on(size_t side, int64_t layer);
  /// The decision has changed, and with it the two tensors `reached`. Returns its number, unless an
  /// earlier change has led to it.
  std::optional<size_t> add(const Decided& decided, const Both<TensorId>& reached,
                            bool within_rounding);
  /// Takes two partners. If they are as close as the floats before the decision were, it has faded.
  void let_fade(const Both<TensorId>& writes);
  void take(const ResultPair& pair);

  /// Whether a changed decision may be why the views differ.
  [[nodiscard]] bool affects(const Both<TensorId>& views) const {
    return cause_of(kCapture, views[kCapture]) != kNone ||
           cause_of(kReplay, views[kReplay]) != kNone;
  }
  [[nodiscard]] Steering steering() const { return steering_; }
  void part() { have_parted_ = true; }
  /// The numbers of the changes that have reached a result or a next step since the last call.
  std::vector<size_t> take_effective() { return std::exchange(effective_, {}); }
  /// Whether the programs have acted on a changed decision, and so go on from different inputs.
  [[nodiscard]] bool have_parted() const { return have_parted_; }

  /// Whether the two candidates are as close as the stretch's rounding.
  bool is_near_tie(const Decided& decided, const Stretch& stretch);

  /// The first that has changed a result.
  std::optional<ChangedDecision> first();

 private:
  static constexpr int32_t kNone = std::numeric_limits<int32_t>::max();

  struct Change : Decided {
    bool within_rounding = true;
    std::optional<Distance> faded;  ///< Measured when it is first needed.
  };

  [[nodiscard]] int32_t cause_of(size_t side, TensorId view) const;
  bool has_faded(int32_t cause, const Both<TensorId>& views);
  void act_on(int32_t cause, Steering steering);
  ChangedDecision described(const Decided& decided);

  const Runs& runs_;
  const Pairing& pairing_;
  LikenessTest& likeness_;
  Calls& calls_;
  std::vector<Change> changes_;
  Both<std::vector<int32_t>> causes_;  ///< For each write, the earliest change that it may hold.
  int32_t first_ = kNone;
  std::vector<size_t> effective_;
  Steering steering_ = Steering::kNone;
  bool have_parted_ = false;
};

}  // namespace firstdiff::align
