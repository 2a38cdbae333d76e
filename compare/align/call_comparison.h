// Whether the two layers of a row make the same call on operands that agree.
#pragma once

#include "compare/align/blame.h"

namespace firstdiff::align {

struct CallComparison {
  Oddity oddity;
  std::vector<Both<TensorId>> doubtful;  ///< The operands that are not known to agree.
  std::vector<TensorId> differing;  ///< The capture's writes among those that are known not to.
  std::vector<Both<TensorId>> slightly_changed;  ///< Sources that differ only in their last bits.
  bool only_passes_on = true;                    ///< Nothing differs but what is in `differing`.

  [[nodiscard]] bool is_same() const { return !oddity.is_own() && doubtful.empty(); }
};

struct CallComparer {
  const Runs& runs;
  const Links& links;
  Sources& sources;
  Calls& calls;
  /// Numbers that the programs have read may come back as arguments or inputs, and are then this
  /// far apart through rounding alone.
  double slack = 0;

  [[nodiscard]] CallComparison compare(const Row& row) const;

 private:
  void compare_operands(const Row& row, const Both<TensorId>& views,
                        CallComparison& comparison) const;
  [[nodiscard]] bool compare_sources(const Both<TensorId>& pair, CallComparison& comparison) const;
  /// Whether an operand other than `except` shows the write, as when two are swapped.
  [[nodiscard]] bool reads(size_t side, int64_t layer, TensorId write, TensorId except) const;
  [[nodiscard]] bool is_settled(size_t side, TensorId view) const;
};

}  // namespace firstdiff::align
