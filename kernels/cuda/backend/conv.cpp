// Convolutions and their weight gradient: bringing a case into the form that cuDNN can state.
#include <algorithm>

#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/cudnn_convolution.h"
#include "kernels/cuda/calls/graph_convolution.h"
#include "kernels/run/evaluate.h"

namespace firstdiff::cuda {
namespace {

/// Whether `pad_begin` on both sides of `wide` gives `narrow` positions. That often holds for
/// uneven padding too, when the last window stops short of the end.
bool pads_evenly(const Window& window, const WindowDims& wide, const WindowDims& narrow) {
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const int64_t room = wide[axis] + 2 * window.pad_begin[axis] - window.span(axis);
    if (window.pad_begin[axis] < 0 || room < 0 || room / window.strides[axis] + 1 != narrow[axis]) {
      return false;
    }
  }
  return true;
}

void choose_layouts(const LibraryAttempt& attempt, Convolution& conv) {
  // An input with one channel or one position fits both layouts, so the output's is used.
  conv.layout =
      working_layout(attempt, is_packed(conv.x, nearest_layout(conv.y)) ? conv.y : conv.x);
  if (conv.w.count() > kIntLimit) fail<Inexpressible>("2^31 elements in the filter");
  const Layout other = conv.layout == Layout::kRowMajor ? Layout::kChannelsLast : Layout::kRowMajor;
  const bool keeps_other =
      !attempt.plain() && !is_packed(conv.w, conv.layout) && is_packed(conv.w, other);
  conv.filter_layout = keeps_other ? other : conv.layout;
}

Launch convolve_by_chosen_api(LibraryAttempt& attempt, const Convolution& conv) {
  const Tuning& tuning = attempt.tuning();
  if (tuning.cudnn_api == CudnnChoice::kLegacy || !tuning.conv_algorithm.empty())
    return convolve(attempt, conv);
  if (tuning.cudnn_api == CudnnChoice::kGraph) return graph::run_convolution(attempt, conv);
  if (!attempt.session().cudnn().has_graph_api()) return convolve(attempt, conv);
  try {
    return graph::run_convolution(attempt, conv);
  } catch (const Unsupported&) {
    attempt.substitute("legacy API, for want of a graph engine");
    return convolve(attempt, conv);
  }
}

Launch convolve_in_parts(LibraryAttempt& attempt, const Convolution& whole) {
  attempt.session().libraries().require_convolution_parts(whole.filter_gradient);
  Launch all;
  for_batch_parts(attempt, whole.x, whole.y, kIntLimit, [&](const View& x, const View& y) {
    if (whole.filter_gradient && x.shape[0] < whole.x.shape[0]) {
      fail<Inexpressible>("a sum over 2^31 elements");
    }
    Convolution part = whole;
    part.x = x;
    part.y = y;
    const Launch launch = convolve_by_chosen_api(attempt, part);
    if (all.library.empty()) all = launch;
    if (all.method != launch.method) all.method = Method::kUnknown;
    if (all.algorithm != launch.algorithm && !all.algorithm.ends_with("+" + launch.algorithm)) {
      all.algorithm += "+" + launch.algorithm;
    }
  });
  return all;
}

Launch convolve_forward(LibraryAttempt& attempt, Convolution conv) {
  Window& window = conv.geometry.window;
  if (pads_evenly(window, window.input, window.output)) {
    conv.x = cudnn_input(attempt, conv.x, conv.layout);
    return convolve_in_parts(attempt, conv);
  }
  WindowDims before{};
  WindowDims after{};
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const int64_t shared = std::min(window.pad_begin[axis], window.pad_end[axis]);
    before[axis] = window.pad_begin[axis] - shared;
    after[axis] = window.pad_end[axis] - shared;
    window.pad_begin[axis] = shared;
  }
  conv.x = padded_copy(attempt, conv.x, before, after, 0, conv.layout);
  return convolve_in_parts(attempt, conv);
}

/// Without even padding, computes every position that the input reaches, and keeps those wanted.
Launch convolve_transposed(LibraryAttempt& attempt, Convolution conv) {
  conv.x = cudnn_input(attempt, conv.x, conv.layout);
  const Window window = conv.geometry.window;
  if (pads_evenly(window, window.output, window.input)) return convolve_in_parts(attempt, conv);

  attempt.substitute("output cut from an unpadded one");
  View to = conv.y;
  const int shift = kWindowAxes - to.rank;
  for (int axis = 2; axis < to.rank; ++axis) {
    conv.y.shape[axis] =
        (window.input[axis + shift] - 1) * window.strides[axis + shift] + window.span(axis + shift);
  }
  conv.y = attempt.temporary(conv.y, conv.layout);
  conv.geometry.window.pad_begin = {};
  Launch launch = convolve_in_parts(attempt, conv);

  attempt.fill(to, 0);
  View from = conv.y;
  for (int axis = 2; axis < to.rank; ++axis) {
    const int64_t pad = window.pad_begin[axis + shift];
    const int64_t begin = std::max<int64_t>(pad, 0);
    const int64_t size = std::min(from.shape[axis], pad + to.shape[axis]) - begin;
    if (size <= 0) return launch;
    from = narrowed(from, axis, begin, size);
    to = narrowed(to, axis, begin - pad, size);
  }
  attempt.session().device().assign(to, from);
  return launch;
}

void add_bias(LibraryAttempt& attempt, const View& given, const View& y, Layout layout) {
  View bias =
      attempt.input(given, is_packed(given, Layout::kRowMajor), Layout::kRowMajor, "the bias");
  bias = with_unit_axis(bias, 0);
  while (bias.rank < y.rank) bias = with_unit_axis(bias, bias.rank);

  Session& session = attempt.session();
  const CudnnApi& cudnn = session.cudnn();
  const Handle bias_descriptor = describe_tensor(cudnn, bias, layout);
  const Factor one(1, y.dtype);
  for_batch_parts(attempt, y, y, kIntLimit, [&](const View& /*same*/, const View& part) {
    try {
      session.run(cudnn.add, session.cudnn_handle(), one.get(), bias_descriptor.get(), bias.data,
                  one.get(), describe_tensor(cudnn, part, layout).get(), part.data);
    } catch (const Unsupported&) {
      attempt.substitute("bias added by own kernel");
      const Layer addition{.name = attempt.call().layer->name, .op = "add"};
      evaluate(session.device(), {&addition, {part, bias}, {part}});
    }
  });
}

}  // namespace

Launch run_conv(LibraryAttempt& attempt) {
  const Call& call = attempt.call();
  Convolution conv{conv_geometry(call), with_two_spatial_axes(call.inputs[0]),
                   with_two_spatial_axes(call.inputs[1]), with_two_spatial_axes(call.outputs[0])};
  choose_layouts(attempt, conv);
  conv.w = attempt.input(conv.w, is_packed(conv.w, conv.filter_layout), conv.layout, "the filter");
  conv.y = cudnn_output(attempt, conv.y, conv.layout);
  Launch launch = conv.geometry.transposed ? convolve_transposed(attempt, conv)
                                           : convolve_forward(attempt, conv);
  if (call.inputs.size() > 2 && call.inputs[2].present()) {
    add_bias(attempt, call.inputs[2], conv.y, conv.layout);
  }
  return launch;
}

Launch run_weight_gradient(LibraryAttempt& attempt) {
  const Call& call = attempt.call();
  Convolution conv{.geometry = weight_gradient_geometry(call),
                   .x = with_two_spatial_axes(call.inputs[1]),
                   .w = with_two_spatial_axes(call.outputs[0]),
                   .y = with_two_spatial_axes(call.inputs[0]),
                   .filter_gradient = true};
  choose_layouts(attempt, conv);
  const bool usable = is_packed(conv.w, conv.filter_layout) && !attempt.overwrites_input(conv.w);
  conv.w = attempt.output(conv.w, usable, conv.filter_layout);
  conv.y = attempt.input(conv.y, cudnn_takes(conv.y), conv.layout, "dy");
  return convolve_forward(attempt, conv);
}

}  // namespace firstdiff::cuda
