// Following what a changed decision goes on to change, until that fades or reaches a result.
#pragma once

#include "compare/align/likeness.h"
#include "compare/align/results.h"
#include "compare/result/alignment.h"

namespace firstdiff::align {

class Decisions {
 public:
  Decisions(const Runs& runs, const Pairing& pairing, LikenessTest& likeness, Calls& calls);

  /// Call it for every layer, in order. What a changed value goes into may be changed too.
  void pass_on(size_t side, int64_t layer);
  /// `chosen` differs, and `layers` made it from floats that agree.
  void add(const Row& layers, const Both<TensorId>& chosen, bool within_rounding);
  /// Takes two partners. If they are as close as the floats before the decision were, it has faded.
  void let_fade(const Both<TensorId>& writes);
  void take(const ResultPair& pair);

  /// Whether a changed decision may be why the view differs.
  [[nodiscard]] bool affects(size_t side, TensorId view) const {
    return cause_of(side, view) != kNone;
  }
  /// Whether the programs have acted on a changed decision, and so go on from different inputs.
  [[nodiscard]] bool have_parted() const { return have_parted_; }

  /// Whether the two candidates are as close as the stretch's rounding.
  bool is_near_tie(const Row& layers, const Both<TensorId>& chosen, const Stretch& stretch);

  /// The first that has changed a result.
  std::optional<ChangedDecision> first();

 private:
  static constexpr int32_t kNone = std::numeric_limits<int32_t>::max();

  struct Change {
    Row layers;
    Both<TensorId> chosen;
    bool within_rounding = true;
    std::optional<Distance> faded;  ///< Measured when it is first needed.

    [[nodiscard]] size_t side() const { return layers[kCapture] == kNoLayer ? kReplay : kCapture; }
  };

  [[nodiscard]] int32_t cause_of(size_t side, TensorId view) const;
  bool has_faded(int32_t cause, const Both<TensorId>& views);
  void act_on(int32_t cause, bool parts);
  ChangedDecision described(const Row& layers, const Both<TensorId>& chosen);

  const Runs& runs_;
  const Pairing& pairing_;
  LikenessTest& likeness_;
  Calls& calls_;
  std::vector<Change> changes_;
  Both<std::vector<int32_t>> causes_;  ///< For each write, the earliest change that it may hold.
  int32_t first_ = kNone;
  bool have_parted_ = false;
};

}  // namespace firstdiff::align
