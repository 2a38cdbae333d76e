// The libraries under a PyTorch: describing them, and swapping them.
#pragma once

#include "capture/pytorch/messages.h"
#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff::pytorch {

/// Lists the files that a process was meant to get, for a recorder that it starts.
constexpr const char* kStackFilesVariable = "FIRSTDIFF_STACK_FILES";

/// The variables that put these files under PyTorch, together with those of their PreparedStack.
std::map<std::string, std::string> swapping_variables(const StackFiles& stack);

/// The files that kStackFilesVariable names.
StackFiles swapped_files();

/// Completes an event's description and makes it anonymous. Throws StackUnavailable if a library
/// that was named does not supply PyTorch's calls on a GPU.
StackDescription described_stack(const Event& event, const StackFiles& named);

}  // namespace firstdiff::pytorch
