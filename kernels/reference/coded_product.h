// Products whose factors are stored as codes, which the op decodes. Also compiled as GPU code.
//
// A CPU runs such an op in tiles, and a GPU element by element. The op has these members:
//
//   ProductSize size;
//   left_factors(context, batch, m, k)    a reader, whose next() gives the factors from depth k on
//   right_factors(context, batch, n, k)   likewise
//   position(batch, m, n)                 the row-major position in the output
//   finish(context, position, sum)        the output element, from the sum of products
#pragma once

#include "kernels/reference/product.h"

namespace firstdiff {

template <class Reference>
concept CodedProduct = requires {
  &Reference::left_factors;
};

}  // namespace firstdiff
