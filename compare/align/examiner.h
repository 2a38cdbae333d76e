// Whether two tensors agree, given the padding, the faults and the changed decisions before them.
#pragma once

#include <functional>

#include "compare/align/blame.h"
#include "compare/align/decisions.h"

namespace firstdiff::align {

class Examiner {
 public:
  struct Parts {
    const Runs& runs;
    const Pairing& pairing;
    LikenessTest& likeness;
    Decisions& decisions;
    Blame& blame;
    std::function<bool(int64_t row)> has_fault;  ///< Whether the referee objects to either side.
  };

  explicit Examiner(Parts parts) : parts_(std::move(parts)), padding_(parts_.runs[kCapture]) {}

  /// Call it for every row, in order.
  void enter(int64_t row);
  [[nodiscard]] bool has_seen_fault() const { return has_seen_fault_; }

  /// The result's standing is kAssumed if a fault or a changed decision accounts for a difference.
  Likeness examine(const Both<TensorId>& views, const Stretch& stretch);

  /// The last decision in the stretch before two tensors that are not floats.
  [[nodiscard]] std::optional<Decided> decision_behind(const Both<TensorId>& views,
                                                       const Stretch& stretch) const;

  /// The first two tensors that agreed only outside the padding.
  [[nodiscard]] const std::optional<Suspicion>& in_padding() const { return in_padding_; }
  /// Whether two results that came from those by the same calls have kept clear of the padding.
  Likeness beside_padding(const Both<TensorId>& views);

 private:
  Likeness likeness_beside_padding(const Both<TensorId>& views, const Stretch& stretch);
  [[nodiscard]] bool follows_fault(const Stretch& stretch) const;

  Parts parts_;
  Padding padding_;
  std::optional<Suspicion> in_padding_;
  Distance beside_padding_;  ///< The most that rounding has given in such tensors.
  double roundoff_ = 0;
  int64_t row_ = 0;
  bool has_seen_fault_ = false;
};

}  // namespace firstdiff::align
