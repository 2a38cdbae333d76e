// Which layer of one recording stands for which of the other. It looks at no values.
#pragma once

#include <unordered_set>

#include "compare/align/run.h"

namespace firstdiff::align {

/// A layer of each side, or kNoLayer for the side that has none.
using Row = Both<int64_t>;

constexpr Row kNoLayers{kNoLayer, kNoLayer};

/// The side that stands for the row: the capture, unless that has no layer in it.
inline size_t leading_side(const Row& row) {
  return row[kCapture] == kNoLayer ? kReplay : kCapture;
}

inline bool is_paired(const Row& row) {
  return row[kCapture] != kNoLayer && row[kReplay] != kNoLayer;
}

/// The places among a pair's outputs at which both have values of one shape.
std::vector<size_t> outputs_in_common(const Recording& capture, const Recording& replay,
                                      const Row& row);

/// Pairs layers by step, module, op and shape, in the order of their calls.
class Pairing {
 public:
  /// Throws if the recordings have too little in common to be two forms of one program.
  explicit Pairing(const Runs& runs);

  /// Every layer is in one row, and each side's layers are in their order.
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] int64_t row_of(size_t side, int64_t layer) const { return row_of_[side][layer]; }

  /// The innermost module around the layer that both sides have. A compiled region, for example,
  /// hides the modules within it.
  [[nodiscard]] std::string_view shared_module(size_t side, int64_t layer) const;
  /// The step, if both sides count steps.
  [[nodiscard]] std::optional<int64_t> shared_step(const std::optional<int64_t>& step) const {
    return counts_steps_ ? step : std::nullopt;
  }

  /// The last layers of a call of a module, where they are not paired with each other.
  [[nodiscard]] std::vector<Row> module_ends() const;

 private:
  [[nodiscard]] uint64_t key_of(size_t side, int64_t layer) const;
  [[nodiscard]] std::vector<Row> match(Row first, Row end, bool computations) const;
  void add_rows_up_to(Row pair, Row& next);
  void require_related() const;

  const Runs& runs_;
  std::unordered_set<std::string_view> shared_modules_;
  bool counts_steps_ = true;
  std::vector<Row> rows_;
  Both<std::vector<int64_t>> row_of_;
};

}  // namespace firstdiff::align
