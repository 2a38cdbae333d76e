// Maximum, average and global pooling through cuDNN.
#include <algorithm>

#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/cudnn_tensor.h"
#include "kernels/shapes/geometry.h"

namespace firstdiff::cuda {
namespace {

/// How far the last window reaches past the input; negative if it stops short.
int64_t overhang(const Window& window, int axis) {
  return (window.output[axis] - 1) * window.strides[axis] + window.kernel[axis] -
         window.pad_begin[axis] - window.input[axis];
}

void require_plain_windows(const PoolGeometry& pool) {
  const Window& window = pool.window;
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    if (window.dilations[axis] != 1 && window.kernel[axis] != 1) {
      fail<Inexpressible>("dilated pooling");
    }
    if (std::max(window.pad_begin[axis], overhang(window, axis)) >= window.kernel[axis]) {
      fail<Inexpressible>("a window that holds only padding");
    }
    if (pool.average && pool.count_include_pad && overhang(window, axis) > window.pad_end[axis]) {
      fail<Inexpressible>("an average that overhangs its padding");
    }
  }
}

/// Whether `pad_begin` on both sides gives exactly the wanted windows.
bool pools_evenly(const Window& window) {
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const int64_t spare = window.pad_begin[axis] - overhang(window, axis);
    if (spare < 0 || spare >= window.strides[axis]) return false;
  }
  return true;
}

/// Writes uneven padding into a copy of `x`, and takes it out of the window.
View pad_for_pooling(LibraryAttempt& attempt, PoolGeometry& pool, View x, Layout layout) {
  if (pool.average && !pool.count_include_pad) {
    fail<Inexpressible>("an average with uneven padding");
  }
  WindowDims after{};
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    after[axis] = std::max<int64_t>(overhang(pool.window, axis), 0);
  }
  const double neutral = pool.average ? 0 : -std::numeric_limits<double>::infinity();
  return padded_copy(attempt, x, std::exchange(pool.window.pad_begin, {}), after, neutral, layout);
}

int pooling_mode(const PoolGeometry& pool) {
  if (!pool.average) return dnn::kPoolMax;
  return pool.count_include_pad ? dnn::kPoolAverageWithPadding : dnn::kPoolAverageWithoutPadding;
}

}  // namespace

Launch run_pool(LibraryAttempt& attempt) {
  const Call& call = attempt.call();
  if (call.outputs.size() > 1) fail<Inexpressible>("pooling indices");
  PoolGeometry pool = pool_geometry(call);
  if (pool.divisor != 0) fail<Inexpressible>("a given divisor");
  require_plain_windows(pool);

  View input = with_two_spatial_axes(call.inputs[0]);
  const Layout layout = working_layout(attempt, input);
  input = pools_evenly(pool.window) ? cudnn_input(attempt, input, layout)
                                    : pad_for_pooling(attempt, pool, input, layout);
  const View output = cudnn_output(attempt, with_two_spatial_axes(call.outputs[0]), layout);

  Session& session = attempt.session();
  const CudnnApi& cudnn = session.cudnn();
  const Handle window = make_handle(cudnn.create_pooling, cudnn.destroy_pooling);
  cudnn.set_pooling(window.get(), pooling_mode(pool), dnn::kPropagateNan, input.rank - 2,
                    window_ints(pool.window.kernel, input.rank).data(),
                    window_ints(pool.window.pad_begin, input.rank).data(),
                    window_ints(pool.window.strides, input.rank).data());
  for_batch_parts(attempt, input, output, kIntLimit, [&](const View& x, const View& y) {
    session.run(cudnn.pool, session.cudnn_handle(), window.get(), Factor(1, x.dtype).get(),
                describe_tensor(cudnn, x, layout).get(), x.data, Factor(0, x.dtype).get(),
                describe_tensor(cudnn, y, layout).get(), y.data);
  });
  return {"cuDNN", "", Method::kDirect, {}};
}

}  // namespace firstdiff::cuda
