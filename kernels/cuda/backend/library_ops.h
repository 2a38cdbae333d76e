// The ops that a library runs, one to a file. run_in_library() has checked that the operands are
// floats and not empty.
#pragma once

#include "kernels/cuda/calls/library_attempt.h"

namespace firstdiff::cuda {

Launch run_conv(LibraryAttempt& attempt);
Launch run_weight_gradient(LibraryAttempt& attempt);
Launch run_pool(LibraryAttempt& attempt);
Launch run_batch_norm(LibraryAttempt& attempt);
Launch run_softmax(LibraryAttempt& attempt);
Launch run_matmul(LibraryAttempt& attempt);

/// Why cuDNN's fused kernels cannot run this attention or its gradient, as a short phrase: first on
/// any stack, then on this one. If both are empty, run_fused_attention() may be tried.
std::string unfusable_case(const Call& call);
std::string lack_of_fused_attention(Session& session, const Call& call);
Launch run_fused_attention(LibraryAttempt& attempt);

/// It takes any dtype, and needs only the driver.
Launch run_device_copy(Session& session, const Call& call, const Tuning& tuning);

/// What run_matmul() does on a stack without cuBLASLt.
Launch run_matmul_without_lt(LibraryAttempt& attempt);

}  // namespace firstdiff::cuda
