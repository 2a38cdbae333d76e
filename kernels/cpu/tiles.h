// Products (kernels/reference/product.h) in tiles, through OpenBLAS.
#pragma once

#include <functional>

#include "kernels/reference/kernel.h"

namespace firstdiff {

enum class TileMode {
  kFloat32,
  kFloat64,
  kFloat64WithSquares,  ///< Also sums the squares of the terms, in float32.
};

using TileVisitor = std::function<void(int64_t position, double total, double squares, int slot)>;

/// Calls `visit` for each output element, from all cores. The tiles are fixed, so the bits do not
/// depend on how many cores there are.
void multiply_in_tiles(const Invocation& invocation, TileMode mode, const TileVisitor& visit);

/// The same for a CodedProduct, in float64, where sums of 8-bit codes are exact.
void multiply_coded_in_tiles(const Invocation& invocation, bool with_squares,
                             const TileVisitor& visit);

}  // namespace firstdiff
