// The errors that an explanation predicts, and how an output fares against them.
#pragma once

#include <string>

#include "kernels/reference/ruling.h"

namespace firstdiff {

/// Follows the name of a format that one factor or a part of each sum had, or that products were
/// split into.
constexpr const char* kOrTheLike = " or the like";

struct Prediction {
  Arithmetic arithmetic;  ///< Each op derives its bounds from this.
  std::string precision;  ///< The lower precision that it stands for, if any.
  std::string note;       ///< For the report, if this is what explains the errors.
  std::string variant;    ///< Tells it from the other predictions of its explanation.
  bool permitted = true;  ///< If not, an output that it explains is `precision`.
  bool loose = false;     ///< Its bounds are wide enough to hide a lower precision.
};

struct Scan {
  Prediction prediction;
  Tally tally;

  [[nodiscard]] int64_t failing() const { return static_cast<int64_t>(tally.extremes.failing); }
};

}  // namespace firstdiff
