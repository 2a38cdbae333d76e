// Batch normalisation with stored statistics, through cuDNN.
#include <algorithm>

#include "base/enum_names.h"
#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/cudnn_tensor.h"
#include "kernels/shapes/geometry.h"

namespace firstdiff::cuda {
namespace {

// cuDNN maps the batch to an axis of the launch grid, which has this limit.
constexpr int64_t kMaxBatchNormItems = 65535;

/// A vector of scales, biases, means or variances, packed and in the dtype that cuDNN takes.
View channel_values(LibraryAttempt& attempt, const View& given, DType wanted) {
  if (given.dtype == wanted) {
    return attempt.input(given, is_packed(given, Layout::kRowMajor), Layout::kRowMajor,
                         "the statistics");
  }
  // Widening is exact, but rounding a mean could change every digit of the result.
  if (!holds_every_value(wanted, given.dtype)) fail<Inexpressible>("float64 statistics");
  attempt.substitute(text("statistics widened to {}", name_of(wanted)));
  View wide = given;
  wide.dtype = wanted;
  wide = attempt.temporary(wide, Layout::kRowMajor);
  attempt.session().device().assign(wide, given);
  return wide;
}

View with_batch_norm_axes(const View& view) {
  if (view.rank <= 5) return with_two_spatial_axes(view);
  const std::optional<View> flat = merged(view, 3, view.rank);
  if (!flat) fail<Inexpressible>("a strided tensor of more than 5 axes");
  return *flat;
}

}  // namespace

Launch run_batch_norm(LibraryAttempt& attempt) {
  const Call& call = attempt.call();
  const double epsilon = batch_norm_epsilon(call);
  if (epsilon < 0) fail<Inexpressible>("a negative epsilon");
  if (!call.inputs[1].present() || !call.inputs[2].present()) {
    fail<Inexpressible>("no scale or no bias");
  }
  View input = with_batch_norm_axes(call.inputs[0]);
  View output = with_batch_norm_axes(call.outputs[0]);

  const DType wanted = compute_dtype(input.dtype);
  std::array<View, 4> values;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = channel_values(attempt, call.inputs[i + 1], wanted);
  }
  View channels = with_unit_axis(values[0], 0);
  while (channels.rank < input.rank) channels = with_unit_axis(channels, channels.rank);

  const Layout layout = working_layout(attempt, input);
  const bool in_place =
      is_same_view(input, output) &&
      std::ranges::none_of(values, [&](const View& view) { return overlap(view, output); });
  input = cudnn_input(attempt, input, layout);
  output = in_place ? attempt.output(output, cudnn_takes(output), layout)
                    : cudnn_output(attempt, output, layout);

  Session& session = attempt.session();
  const CudnnApi& cudnn = session.cudnn();
  const Handle channel_descriptor = describe_tensor(cudnn, channels, Layout::kRowMajor);
  for_batch_parts(attempt, input, output, kMaxBatchNormItems, [&](const View& x, const View& y) {
    session.run(cudnn.batch_norm, session.cudnn_handle(), dnn::kBatchNormSpatial,
                Factor(1, x.dtype).get(), Factor(0, x.dtype).get(),
                describe_tensor(cudnn, x, layout).get(), x.data,
                describe_tensor(cudnn, y, layout).get(), y.data, channel_descriptor.get(),
                values[0].data, values[1].data, values[2].data, values[3].data, epsilon);
  });
  return {"cuDNN", "", Method::kDirect, {}};
}

}  // namespace firstdiff::cuda
