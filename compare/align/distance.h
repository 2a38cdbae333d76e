// How far apart two tensors are, in a measure that neither masks nor outliers dominate.
#pragma once

#include <vector>

#include "compare/result/report.h"

namespace firstdiff::align {

/// The elements of a tensor in row-major order: all of them, or those at sample_position().
struct Values {
  std::vector<double> numbers;
  int64_t count = 0;

  [[nodiscard]] bool is_sample() const { return std::ssize(numbers) < count; }
};

/// Each difference is divided by the larger of its two values, or by the tensor's root mean square
/// if that is larger still.
struct Distance {
  double typical = 0;  ///< The root mean square of those ratios.
  double largest = 0;
  int64_t position = 0;  ///< That of the largest, which is between `first` and `second`.
  double first = 0;
  double second = 0;
};

/// They must have one count. If either is a sample, only those elements are compared.
Distance distance_between(const Values& a, const Values& b);

/// The plain figures that reports give, of the same elements.
TensorDifference difference_between(const Values& a, const Values& b);

/// Whether both are among the very negative numbers with which programs mask a score.
bool are_both_masks(double a, double b);

}  // namespace firstdiff::align
