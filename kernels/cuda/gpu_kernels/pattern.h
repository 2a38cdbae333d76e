// Data for testing memory and copies. Also compiled as GPU code.
#pragma once

#include "kernels/core/digest.h"

namespace firstdiff {

/// Each word depends on its position, so that two addresses which reach one cell are noticed.
struct Pattern {
  uint64_t seed = 0;
  uint32_t flipped = 0;  ///< The bits that are inverted in every word.

  [[nodiscard]] constexpr uint32_t word(int64_t index) const {
    return static_cast<uint32_t>(digest_term(seed, index)) ^ flipped;
  }
  [[nodiscard]] constexpr Pattern complement() const { return {seed, ~flipped}; }
};

/// How words differ from a pattern. Every field starts as zero, and merges by a sum, a maximum or
/// an OR, as a GPU's atomics can.
struct Mismatch {
  uint64_t checked = 0;
  uint64_t wrong = 0;
  uint64_t zeros = 0;         ///< Wrong words that are zero.
  uint64_t complements = 0;   ///< Wrong words that are the complement of the right one.
  uint64_t before_first = 0;  ///< The complement of the first wrong word's index.
  uint64_t bits = 0;          ///< The bits that were wrong in any word.

  constexpr void add(int64_t index, uint32_t found, uint32_t expected) {
    ++checked;
    if (found == expected) return;
    ++wrong;
    zeros += found == 0 ? 1 : 0;
    complements += found == ~expected ? 1 : 0;
    if (~static_cast<uint64_t>(index) > before_first) before_first = ~static_cast<uint64_t>(index);
    bits |= found ^ expected;
  }
  [[nodiscard]] constexpr int64_t first() const { return static_cast<int64_t>(~before_first); }
};

/// For the kernels `write_pattern` and `check_pattern`, which work on data[begin] to data[end - 1].
struct PatternArguments {
  uint32_t* data = nullptr;
  int64_t begin = 0;
  int64_t end = 0;
  Pattern pattern;
  Mismatch* mismatch = nullptr;
};

}  // namespace firstdiff
