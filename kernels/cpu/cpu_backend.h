// The back end that needs no GPU: products through OpenBLAS, the rest through our own kernels.
#pragma once

#include <memory>

#include "kernels/core/backend.h"

namespace firstdiff {

std::unique_ptr<Backend> make_cpu_backend();

}  // namespace firstdiff
