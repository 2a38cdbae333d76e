// Which write of one run holds the same quantity as which write of the other.
#pragma once

#include "compare/align/run.h"

namespace firstdiff::align {

enum class Standing : uint8_t {
  kOpen,    ///< It has no partner.
  kSame,    ///< The same call made it from operands that agree, so only rounding can separate them.
  kTested,  ///< Other calls made it, and the values agree within rounding.
  kAssumed,  ///< A difference that came earlier leaves nothing to learn from its values.
  kDiffers,
  kUnclear,  ///< The bundles cannot tell whether the values agree.
};

constexpr bool agrees(Standing standing) {
  return standing == Standing::kSame || standing == Standing::kTested ||
         standing == Standing::kAssumed;
}

struct Link {
  TensorId partner = kNoTensor;
  Standing standing = Standing::kOpen;
};

/// All that two tensors depend on since the runs last agreed.
struct Stretch {
  Both<std::vector<int64_t>> layers;  ///< In their order.
  Both<std::vector<TensorId>> sources;
  std::vector<Both<TensorId>> starts;  ///< Partners that agree.
  bool is_whole = true;                ///< False if some view has too many writes to follow.
};

class Links {
 public:
  explicit Links(const Runs& runs);

  [[nodiscard]] const Link& of(size_t side, TensorId write) const { return links_[side][write]; }
  /// The writes must have one shape.
  void join(const Both<TensorId>& writes, Standing standing);

  /// If the two views show the same elements of partners or of two sources, it returns those that
  /// are not known to agree. Copies and roundings on the way make no difference.
  [[nodiscard]] std::optional<std::vector<Both<TensorId>>> line_up(
      const Both<TensorId>& views) const;

  /// The writes that the view shows, or that those are copies of.
  [[nodiscard]] std::vector<TensorId> originals(size_t side, TensorId view) const;

  [[nodiscard]] Stretch stretch_before(const Both<TensorId>& views) const;

 private:
  /// The operand that the write is a copy of, or kNoTensor.
  [[nodiscard]] TensorId copied_from(size_t side, TensorId write) const;
  [[nodiscard]] std::optional<Run::Element> original(size_t side, TensorId view,
                                                     int64_t position) const;
  [[nodiscard]] bool show_same_elements(const Both<TensorId>& views) const;

  const Runs& runs_;
  Both<std::vector<Link>> links_;
  /// For a write of the capture: its storage and its partner's agree in every element and place.
  std::vector<bool> mirrored_;
};

}  // namespace firstdiff::align
