// Comparing an opaque layer's outputs with what python/firstdiff/referee/ expects of them.
#pragma once

#include "formats/core/array.h"
#include "formats/core/findings.h"
#include "kernels/core/backend.h"
#include "kernels/core/box.h"
#include "kernels/core/device.h"

namespace firstdiff {

/// The expected values of all or part of one output.
struct ExpectedPiece {
  int64_t output = 0;
  Box box;
  ArrayPtr values;
  ArrayPtr slack;  ///< In float64: one for each element, or one for all.
  std::string note;
  std::string doubt;      ///< If not empty, a failure proves nothing, for this reason.
  std::string precision;  ///< If not empty, this lower precision explains a failure.
};

/// The finding's places are within the piece.
Finding judge_piece(Device& device, const Call& call, const ExpectedPiece& piece);

}  // namespace firstdiff
