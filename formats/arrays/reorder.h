// Arrays that a file keeps in another byte order or element order than ours.
#pragma once

#include "formats/core/array.h"

namespace firstdiff {

/// `stored` with the bytes of each element reversed as they are read.
ArrayPtr byte_swapped(ArrayPtr stored);

/// `stored` has the right type, but its first axis varies fastest. The whole array is held in
/// memory from the first read until release().
ArrayPtr from_column_major(ArrayPtr stored);

}  // namespace firstdiff
