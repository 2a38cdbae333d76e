// The errors that an explanation predicts, and the result of scanning an output against them.
#pragma once

#include <string>

#include "kernels/reference/element_verdict.h"

namespace firstdiff {

/// Is appended to a format's name where the exact use of it is not known: for one factor, for a
/// part of each sum, or for products that were split.
constexpr const char* kOrTheLike = " or the like";

struct Prediction {
  Arithmetic arithmetic;  ///< Each op derives its bounds from this.
  std::string precision;  ///< The lower precision that it stands for, if any.
  std::string note;       ///< For the report, if this is what explains the errors.
  std::string variant;    ///< Distinguishes it from its explanation's other predictions.
  bool permitted = true;  ///< If false, an output that it explains gets the verdict `precision`.
  bool loose = false;     ///< Its bounds are wide enough to hide a lower precision.
};

struct Scan {
  Prediction prediction;
  ErrorStatistics statistics;

  [[nodiscard]] int64_t failing() const {
    return static_cast<int64_t>(statistics.extremes.failing);
  }
};

}  // namespace firstdiff
