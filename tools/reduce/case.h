// What a reduction tries, and what comes of a try. These pass between supervisor and worker.
#pragma once

#include <string>
#include <vector>

#include "formats/core/recording.h"

namespace firstdiff {

/// The part of a dimension that is kept, in its steps.
struct Span {
  int64_t start = 0;
  int64_t count = 0;

  bool operator==(const Span&) const = default;
};

/// Generated values in place of those of a source of the case's model.
struct Replacement {
  TensorId source = kNoTensor;
  Recipe recipe;

  bool operator==(const Replacement&) const = default;
};

struct Case {
  std::vector<int64_t> layers;  ///< Positions in the bundle, in order. The last one fails.
  bool separate = false;        ///< The one layer's operands each get memory of their own.
  std::vector<Span> spans;      ///< With `separate`: one per dimension, or none for the whole.
  std::vector<Replacement> replacements;

  bool operator==(const Case&) const = default;
};

/// One way in which a layer can shrink.
struct ShrinkRange {
  std::string name;   ///< "batch".
  int64_t size = 0;   ///< As the user counts it.
  int64_t step = 1;   ///< What `size` loses for each one that `count` loses.
  int64_t count = 0;  ///< The number of steps. At 1, some axis is as short as it can be.
  int64_t focus = 0;  ///< The step that holds the first failing element.

  [[nodiscard]] int64_t size_at(int64_t kept) const { return size - (count - kept) * step; }
};

struct CaseResult {
  std::vector<int64_t> layers;  ///< The case's layers, and those that they need.
  LayerRecord record;           ///< The record of the last layer.
  // What could be changed. Set only for a case without spans or replacements.
  std::vector<ShrinkRange> shrink_ranges;
  std::vector<Replacement> replacements;
};

}  // namespace firstdiff
