// One pass over an output's failing elements: where they lie and what they hold.
#pragma once

#include <optional>
#include <vector>

#include "formats/core/array.h"
#include "kernels/core/memory.h"

namespace firstdiff {

struct FailureSummary {
  TensorType type;
  int64_t failing = 0;
  std::vector<int64_t> first;   ///< The first few failing positions.
  std::vector<int64_t> spread;  ///< A few failing positions with finite values, from all over.
  /// For each axis, which coordinates have a failing element. Empty for a very long axis.
  std::vector<std::vector<bool>> hit;

  int64_t unwritten = 0;  ///< Elements that still hold the marker. They do not count as NaN.
  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t zeros = 0;

  /// For each channel (axis 1), the finite value that its failing elements share, if they do.
  std::vector<std::optional<double>> channel_values;
  bool constant_per_channel = false;

  [[nodiscard]] int64_t finite() const { return failing - unwritten - nans - infinities; }
};

/// `failures` is the bitmap that Device::judge() set in `memory`, with `failing` bits.
FailureSummary summarize_failures(Memory& memory, const uint32_t* failures, int64_t failing,
                                  const Array& output);

}  // namespace firstdiff
