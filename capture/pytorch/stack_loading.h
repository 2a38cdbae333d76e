// Loading a stack without a GPU, to see what it really is. Only for a worker: a load may abort.
#pragma once

#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff {

/// With `python`, describes the libraries that its PyTorch loads. Throws StackUnavailable.
StackDescription load_and_describe(const StackFiles& files, const std::string& python);

}  // namespace firstdiff
