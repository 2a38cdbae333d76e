// cuDNN matches these graphs against fixed patterns, so operations that seem idle, and their order,
// must stay. tests/cli/test_graph_api.py has a real cuDNN plan them.
#include "kernels/cuda/graph/attention_graph.h"

#include <limits>

#include "kernels/cuda/libraries/layout.h"

namespace firstdiff::cuda::graph {
namespace {

View transposed(View view) {
  std::swap(view.shape[2], view.shape[3]);
  std::swap(view.strides[2], view.strides[3]);
  return view;
}

View made_virtual(View view, DType dtype) {
  view.data = nullptr;
  view.dtype = dtype;
  return view;
}

class AttentionGraph {
 public:
  AttentionGraph(OperationGraph& graph, const Version& cudnn, const AttentionOperands& operands)
      : graph_(graph), cudnn_(cudnn), operands_(operands) {}

  void forward() {
    const Tensor scores = causally_masked(biased_scores());
    const Tensor maximum = graph_.reduce(Reduction::kMaximum, scores, per_query(1));
    const Tensor powers = map(Pointwise::kExp, {map(Pointwise::kSubtract, {scores, maximum})});
    const Tensor total = graph_.reduce(Reduction::kSum, powers, per_query(1));
    graph_.pointwise(
        Pointwise::kAdd, {maximum, map(Pointwise::kLog, {total})},
        operands_.logsumexp.present() ? graph_.tensor(operands_.logsumexp) : per_query(1));
    const Tensor weights = map(Pointwise::kDivide, {powers, total}, dtype_);
    graph_.product(weights, graph_.tensor(operands_.v), {}, graph_.tensor(operands_.y));
  }

  void backward(const GradientOperands& gradients) {
    if (gradients.key_counts.present()) {
      queries_ = graph_.tensor(gradients.query_counts);
      keys_ = graph_.tensor(gradients.key_counts);
    }
    const Tensor dy = graph_.tensor(gradients.dy);
    const Tensor row_sums = sums_of_rows(dy, gradients.row_sums);
    const Tensor weights = recomputed_weights();
    sum_over_queries(weights, dy, gradients.dv);

    const Tensor of_weights = graph_.product(dy, graph_.tensor(transposed(operands_.v)),
                                             {queries_, keys_}, per_query(operands_.k.shape[2]));
    const Tensor centred = map(Pointwise::kSubtract, {of_weights, row_sums});
    const Tensor of_scores =
        map(Pointwise::kMultiply, {map(Pointwise::kMultiply, {centred, weights}), scale_});
    sum_over_queries(of_scores, q_, gradients.dk);

    const Tensor k =
        graph_.reshape(transposed_k_, graph_.tensor(made_virtual(operands_.k, DType::kFloat32)));
    const Tensor dq = graph_.product(of_scores, k, {.rows = queries_, .depth = keys_},
                                     graph_.tensor(gradients.dq_sums));
    graph_.pointwise(Pointwise::kCopy, {dq}, graph_.tensor(gradients.dq));
  }

 private:
  Tensor like(const View& view, DType dtype) {
    return graph_.tensor(packed(made_virtual(view, dtype), Layout::kRowMajor));
  }

  Tensor per_query(int64_t width) {
    View view = operands_.q;
    view.shape[3] = width;
    return like(view, DType::kFloat32);
  }

  /// The result has the shape of the first input.
  Tensor map(Pointwise mode, const std::vector<Tensor>& inputs, DType dtype = DType::kFloat32) {
    return graph_.pointwise(mode, inputs, like(inputs[0].view, dtype));
  }

  Tensor coordinates(const Tensor& scores, int axis, DType compute) {
    return graph_.index(axis, compute, scores, like(scores.view, DType::kInt32));
  }

  Tensor keep_where(const Tensor& seen, const Tensor& scores) {
    const double hidden =
        cudnn_.is_at_least(9, 10) ? -kInfinity : std::numeric_limits<float>::lowest();
    return map(Pointwise::kSelect, {scores, graph_.constant(hidden), seen});
  }

  Tensor biased_scores() {
    const Tensor products =
        graph_.product(q_, transposed_k_, {queries_, keys_}, per_query(operands_.k.shape[2]));
    const Tensor scaled = map(Pointwise::kMultiply, {products, scale_});
    if (!operands_.bias.present()) return scaled;
    return map(Pointwise::kAdd, {scaled, graph_.tensor(operands_.bias)});
  }

  Tensor causally_masked(const Tensor& scores) {
    if (!operands_.causal) return scores;
    const Tensor query = coordinates(scores, 2, DType::kFloat32);
    const Tensor key = coordinates(scores, 3, DType::kFloat32);
    return keep_where(map(Pointwise::kAtLeast, {query, key}, DType::kBool), scores);
  }

  Tensor within_counts(const Tensor& scores) {
    if (!queries_ || !keys_) return scores;
    const auto below = [&](int axis, const Tensor& count) {
      return map(Pointwise::kLess, {coordinates(scores, axis, DType::kInt32), count}, DType::kBool);
    };
    return keep_where(map(Pointwise::kAnd, {below(2, *queries_), below(3, *keys_)}, DType::kBool),
                      scores);
  }

  /// sum(dy * y). The factor of 1 stands where dropout's would.
  Tensor sums_of_rows(const Tensor& dy, const View& scratch) {
    const Tensor terms = map(Pointwise::kMultiply, {dy, graph_.tensor(operands_.y)});
    const Tensor sums = graph_.reduce(Reduction::kSum, terms, per_query(1));
    return graph_.pointwise(Pointwise::kMultiply, {sums, graph_.constant(1)},
                            graph_.tensor(scratch));
  }

  Tensor recomputed_weights() {
    const Tensor scores = within_counts(biased_scores());
    Tensor exponents = map(Pointwise::kSubtract, {scores, graph_.tensor(operands_.logsumexp)});
    // Before cuDNN 9.10, the subtraction undoes the mask.
    if (!cudnn_.is_at_least(9, 10)) exponents = within_counts(exponents);
    return map(Pointwise::kExp, {causally_masked(exponents)});
  }

  /// weights^T @ x, added up over the heads that share a key.
  void sum_over_queries(const Tensor& weights, const Tensor& x, const View& result) {
    const Tensor by_key =
        graph_.reshape(weights, graph_.tensor(transposed(made_virtual(weights.view, dtype_))));
    const Extents extents{.rows = keys_, .depth = queries_};
    View by_head = result;
    by_head.shape[1] = operands_.q.shape[1];
    if (by_head.shape[1] == result.shape[1]) {
      graph_.product(by_key, x, extents, graph_.tensor(result));
    } else {
      const Tensor shares = graph_.product(by_key, x, extents, like(by_head, dtype_));
      graph_.reduce(Reduction::kSum, shares, graph_.tensor(result));
    }
  }

  OperationGraph& graph_;
  const Version& cudnn_;
  const AttentionOperands& operands_;
  const DType dtype_ = operands_.q.dtype;
  const Tensor q_ = graph_.tensor(operands_.q);
  const Tensor transposed_k_ = graph_.tensor(transposed(operands_.k));
  const Tensor scale_ = graph_.constant(operands_.scale);
  std::optional<Tensor> queries_;
  std::optional<Tensor> keys_;
};

}  // namespace

void add_attention(OperationGraph& graph, const Version& cudnn, const AttentionOperands& operands) {
  AttentionGraph(graph, cudnn, operands).forward();
}

void add_attention_gradients(OperationGraph& graph, const Version& cudnn,
                             const AttentionOperands& operands, const GradientOperands& gradients) {
  AttentionGraph(graph, cudnn, operands).backward(gradients);
}

}  // namespace firstdiff::cuda::graph
