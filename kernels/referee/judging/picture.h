// Where an output's errors lie, in a size that does not grow with the output. Plain data.
#pragma once

#include <optional>
#include <vector>

#include "formats/core/findings.h"
#include "formats/core/tensor.h"

namespace firstdiff {

/// A tensor as a matrix, cut into a few thousand cells at most. They are numbered row by row.
struct Grid {
  int64_t split = 0;   ///< The axes before this one run down, and the others across.
  int64_t height = 0;  ///< In elements.
  int64_t width = 0;
  int64_t cell_height = 1;
  int64_t cell_width = 1;

  [[nodiscard]] int64_t rows() const { return (height + cell_height - 1) / cell_height; }
  [[nodiscard]] int64_t columns() const { return (width + cell_width - 1) / cell_width; }
  [[nodiscard]] int64_t cells() const { return rows() * columns(); }
  [[nodiscard]] int64_t cell_of(int64_t position) const {
    return position / width / cell_height * columns() + position % width / cell_width;
  }
};

Grid grid_for(const Shape& shape);

struct RatedElement {
  JudgedElement element;
  double ratio = 0;  ///< Its error over its allowed error: above 1 exactly if it is out of bounds.
};

/// One output on one side, against the referee.
struct ErrorPicture {
  std::vector<int64_t> failing;  ///< How many elements of each cell fail.
  /// For each cell, the largest ratio among those of its elements that were rated; -1 if none was.
  std::vector<double> ratios;
  int64_t rated = 0;                   ///< How many were rated: all, or as many as time allows.
  std::vector<int64_t> histogram;      ///< ErrorStatistics::histogram, over all elements.
  std::vector<RatedElement> elements;  ///< The elements at the requested positions.
};

}  // namespace firstdiff
