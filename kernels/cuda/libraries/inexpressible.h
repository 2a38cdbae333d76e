// The error for a layer that a library cannot be asked to run.
#pragma once

#include "base/error.h"

namespace firstdiff::cuda {

/// The library's API has no way to state the case. The message is a short phrase that names what
/// it lacks, such as "pooling indices".
class Inexpressible : public Error {
 public:
  using Error::Error;
};

}  // namespace firstdiff::cuda
