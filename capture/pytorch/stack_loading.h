// Loading a stack without a GPU, to see what it really is. Only for a worker: a load may abort.
#pragma once

#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff {

/// With a Python, it is what PyTorch loads there. Throws StackUnavailable.
StackDescription survey_stack(const StackFiles& files, const std::string& python);

/// Whether a warning or a refusal says that libraries do not belong together.
bool speaks_of_mixture(const std::string& sentence);

/// The first such warning, or nothing.
std::string mixture_in(const StackDescription& stack);

}  // namespace firstdiff
