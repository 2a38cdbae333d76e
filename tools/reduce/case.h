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
  std::vector<int64_t> layers;  ///< Of the bundle, in order. The last is the one that fails.
  bool separate = false;        ///< The one layer's operands each get memory of their own.
  std::vector<Span> spans;      ///< With `separate`: one per dimension, or none for the whole.
  std::vector<Replacement> replacements;

  bool operator==(const Case&) const = default;
};

/// One way in which a layer can shrink.
struct Extent {
  std::string name;   ///< "batch".
  int64_t size = 0;   ///< As the user counts it.
  int64_t step = 1;   ///< What `size` loses for each one that `count` loses.
  int64_t count = 0;  ///< At 1, some operand's axis is as short as it can be.
  int64_t focus = 0;  ///< The step that holds the first failing element.

  [[nodiscard]] int64_t size_at(int64_t kept) const { return size - (count - kept) * step; }
};

struct CaseResult {
  std::vector<int64_t> layers;  ///< The case's, and those that it cannot do without.
  LayerRecord record;           ///< Of the last.
  // What could be changed. Only for a case without spans or replacements.
  std::vector<Extent> extents;
  std::vector<Replacement> replacements;
};

}  // namespace firstdiff
