// A value from which a model's shapes were worked out, and which its run has to confirm.
#pragma once

#include <string>

#include "formats/core/array.h"

namespace firstdiff {

struct Assumption {
  TensorId tensor = kNoTensor;  ///< A layer's output.
  std::string name;             ///< The tensor's name in the model's file.
  ArrayPtr values;
  bool count_only = false;  ///< Only the number of its non-zero elements matters.

  /// `actual` may have another float dtype, after --precision.
  [[nodiscard]] bool holds_for(const Array& actual) const;
};

int64_t count_nonzero(const Array& array);

}  // namespace firstdiff
