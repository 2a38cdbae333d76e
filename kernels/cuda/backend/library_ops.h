// The ops that go to a library, one to a file. run_in_library() has seen to it that the operands
// are floats and not empty.
#pragma once

#include "kernels/cuda/calls/attempt.h"

namespace firstdiff::cuda {

Launch run_conv(Attempt& attempt);
Launch run_weight_gradient(Attempt& attempt);
Launch run_pool(Attempt& attempt);
Launch run_batch_norm(Attempt& attempt);
Launch run_softmax(Attempt& attempt);
Launch run_matmul(Attempt& attempt);

/// What keeps `attention` or `attention_backward` from cuDNN's fused kernels, as a short phrase:
/// on every stack, and then on this one. If both are empty, run_fused_attention() may be tried.
std::string unfusable_case(const Call& call);
std::string lack_of_fused_attention(Session& session, const Call& call);
Launch run_fused_attention(Attempt& attempt);

/// It takes any dtype, and needs only the driver.
Launch run_device_copy(Session& session, const Call& call, const Tuning& tuning);

/// run_matmul() as it goes on a stack without cuBLASLt.
Launch run_matmul_without_lt(Attempt& attempt);

}  // namespace firstdiff::cuda
