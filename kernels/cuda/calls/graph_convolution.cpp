#include "kernels/cuda/calls/graph_convolution.h"

#include <bit>

#include "kernels/cuda/calls/graph_engines.h"

namespace firstdiff::cuda::graph {
namespace {

Node window_node(const Convolution& convolution) {
  const Window& window = convolution.geometry.window;
  const int64_t axes = convolution.x.rank - 2;
  const auto spatial = [&](const WindowDims& dims) {
    return std::vector<int64_t>(dims.end() - axes, dims.end());
  };
  return {Kind::kConvolution,
          {{kConvolutionCompute, {cudnn_type(compute_dtype(convolution.x.dtype))}},
           {kConvolutionMode, {dnn::kCrossCorrelation}},
           {kConvolutionAxes, {axes}},
           {kConvolutionDilations, spatial(window.dilations)},
           {kConvolutionStrides, spatial(window.strides)},
           {kConvolutionPadsBefore, spatial(window.pad_begin)},
           {kConvolutionPadsAfter, spatial(window.pad_begin)}}};
}

std::pair<Kind, int> direction_of(const Convolution& convolution) {
  if (convolution.filter_gradient) return {Kind::kFilterGradientOperation, kFilterGradientFields};
  if (convolution.geometry.transposed) return {Kind::kDataGradientOperation, kDataGradientFields};
  return {Kind::kForwardOperation, kForwardFields};
}

}  // namespace

// cuDNN infers the groups from the channels of x and w.
Launch run_convolution(LibraryAttempt& attempt, const Convolution& convolution) {
  const DType dtype = convolution.x.dtype;
  require_dtype(attempt.session().cudnn(), dtype);
  OperationGraph graph;
  const Tensor w = graph.tensor(packed(convolution.w, convolution.filter_layout));
  Tensor x = graph.tensor(as_cudnn_sees(convolution.x, convolution.layout));
  Tensor y = graph.tensor(as_cudnn_sees(convolution.y, convolution.layout));
  if (convolution.geometry.transposed) std::swap(x, y);
  const int64_t window = graph.add(window_node(convolution));
  const auto [kind, first] = direction_of(convolution);
  const Type factor = dtype == DType::kFloat64 ? Type::kDouble : Type::kFloat;
  graph.add_operation({kind,
                       {{{first, factor}, {std::bit_cast<int64_t>(1.0)}},
                        {{first + 1, factor}, {std::bit_cast<int64_t>(0.0)}},
                        {{first + 2, Type::kDescriptor}, {window}},
                        {{first + 3, Type::kDescriptor}, {w.node}},
                        {{first + 4, Type::kDescriptor}, {x.node}},
                        {{first + 5, Type::kDescriptor}, {y.node}}}});
  return run(attempt, graph, dtype);
}

}  // namespace firstdiff::cuda::graph
