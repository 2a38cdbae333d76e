// A convolution, or one of its gradients, as a graph of one operation.
#pragma once

#include "kernels/cuda/calls/cudnn_convolution.h"

namespace firstdiff::cuda::graph {

Launch run_convolution(LibraryAttempt& attempt, const Convolution& convolution);

}  // namespace firstdiff::cuda::graph
