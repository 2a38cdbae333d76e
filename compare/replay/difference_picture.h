// Where two sides' values differ.
#pragma once

#include "compare/replay/output_pair.h"
#include "compare/result/detail.h"

namespace firstdiff {

/// Both sides must have all their values. It reads only the chunks whose digests differ.
DifferencePicture picture_difference(const OutputPair& pair, const Grid& grid);

}  // namespace firstdiff
