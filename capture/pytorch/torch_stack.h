// The libraries under a PyTorch: describing them, and swapping them.
#pragma once

#include "capture/pytorch/messages.h"
#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff::pytorch {

/// Tells a recorder which library files the Python that started it was meant to load.
constexpr const char* kStackFilesVariable = "FIRSTDIFF_STACK_FILES";

/// The variables that put these files under PyTorch, together with those of their PreparedStack.
std::map<std::string, std::string> swapping_variables(const StackFiles& stack);

/// The files that kStackFilesVariable names.
StackFiles swapped_files();

/// Completes an event's description of the stack, and makes it anonymous. Throws StackUnavailable
/// if PyTorch's calls on a GPU do not go to a library that was named.
StackDescription described_stack(const Event& event, const StackFiles& named);

}  // namespace firstdiff::pytorch
