// The parsed attributes of the ops that back ends hand to a library.
#pragma once

#include "kernels/core/backend.h"
#include "kernels/reference/pooling.h"

namespace firstdiff {

/// conv and conv_transpose: x [N, C, ...], w, optional bias [K], all of the output's dtype. w is
/// [K, C/groups, ...], or [C, K/groups, ...] if transposed. The window's `input` is always x's.
struct ConvGeometry {
  Window window;
  int64_t groups = 1;
  bool transposed = false;
};
ConvGeometry conv_geometry(const Call& call);

/// conv_weight_gradient: dy, x. The geometry is that of the plain convolution of x.
ConvGeometry weight_gradient_geometry(const Call& call);

/// matmul and gemm: y = alpha * a @ b + beta * c. Every view is brought to the same rank, with the
/// batch axes first (stride 0 where broadcast) and a as [M, K], b as [K, N], c and y as [M, N]:
/// transposes and vectors are expressed through shape and strides. c may be absent. y's dtype is
/// that of a and b, or float32 for 16-bit operands; c has y's.
struct MatmulGeometry {
  View a;
  View b;
  View c;
  View y;
  double alpha = 1;
  double beta = 1;
};
MatmulGeometry matmul_geometry(const Call& call);

/// max_pool, avg_pool, global_max_pool and global_avg_pool. max_pool may have a second output with
/// the positions of the maxima.
PoolGeometry pool_geometry(const Call& call);

/// batch_norm (inference): x [N, C, ...], then scale, bias, mean and variance, each [C] and each of
/// any float dtype.
double batch_norm_epsilon(const Call& call);

/// softmax and log_softmax normalise over the axes [first_axis, end_axis).
struct SoftmaxGeometry {
  int32_t first_axis = 0;
  int32_t end_axis = 0;
  bool logarithm = false;
};
SoftmaxGeometry softmax_geometry(const Call& call);

}  // namespace firstdiff
