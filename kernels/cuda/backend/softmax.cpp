// softmax and log_softmax through cuDNN, which normalises over the channels.
#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/cudnn_tensor.h"
#include "kernels/shapes/geometry.h"

namespace firstdiff::cuda {
namespace {

/// The view as [axes before, normalised axes, 1, axes after], if its strides allow.
std::optional<View> as_channels(const View& view, const SoftmaxGeometry& softmax) {
  const std::array<int, 4> bounds{0, softmax.first_axis, softmax.end_axis, view.rank};
  View result{view.data, view.dtype, 3, {1, 1, 1}, {1, 1, 1}};
  for (int group = 0; group < 3; ++group) {
    if (bounds[group] == bounds[group + 1]) continue;
    const std::optional<View> flat = merged(view, bounds[group], bounds[group + 1]);
    if (!flat) return std::nullopt;
    result.shape[group] = flat->shape[bounds[group]];
    result.strides[group] = flat->strides[bounds[group]];
  }
  return with_two_spatial_axes(result);
}

}  // namespace

Launch run_softmax(LibraryAttempt& attempt) {
  const Call& call = attempt.call();
  if (call.inputs[0].dtype != call.outputs[0].dtype) fail<Inexpressible>("a change of dtype");
  const SoftmaxGeometry softmax = softmax_geometry(call);
  const auto usable = [&](const View& view) {
    const std::optional<View> channels = as_channels(view, softmax);
    if (!channels || !cudnn_takes(*channels)) return false;
    // Given a single vector, cuDNN 9 may ignore its stride.
    return channels->count() > channels->shape[1] || is_packed(*channels, Layout::kRowMajor);
  };
  const auto channels = [&](const View& view) {
    const std::optional<View> result = as_channels(view, softmax);
    if (!result) fail<Inexpressible>("these strides");
    return *result;
  };
  const View& given = call.inputs[0];
  const View& wanted = call.outputs[0];
  const View input = channels(attempt.input(given, usable(given), Layout::kRowMajor, "the input"));
  const View output = channels(attempt.output(
      wanted, usable(wanted) && !attempt.overwrites_input(wanted), Layout::kRowMajor));

  Session& session = attempt.session();
  const CudnnApi& cudnn = session.cudnn();
  for_batch_parts(attempt, input, output, kIntLimit, [&](const View& x, const View& y) {
    session.run(
        cudnn.softmax, session.cudnn_handle(),
        softmax.logarithm ? dnn::kSoftmaxLog : dnn::kSoftmaxAccurate, dnn::kSoftmaxOverChannels,
        Factor(1, x.dtype).get(), describe_tensor(cudnn, x, Layout::kRowMajor).get(), x.data,
        Factor(0, x.dtype).get(), describe_tensor(cudnn, y, Layout::kRowMajor).get(), y.data);
  });
  return {"cuDNN", softmax.logarithm ? "log" : "accurate", Method::kDirect, {}};
}

}  // namespace firstdiff::cuda
