// Opening the back end that --device names.
#pragma once

#include <memory>
#include <string>

#include "formats/core/note.h"
#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff {

/// N of "cuda:N", or else 0. Throws unless `device` is "auto", "cpu", "cuda" or "cuda:N".
int gpu_ordinal(const std::string& device);

/// "auto" takes the first GPU, or else the CPU with a line in `notes`; with a named stack it needs
/// a GPU. Throws StackUnavailable.
std::unique_ptr<Backend> open_backend(const std::string& device, const StackFiles& stack,
                                      Notes& notes);

}  // namespace firstdiff
