// The graphs that cuDNN recognises as fused attention, and as its gradients.
#pragma once

#include "kernels/cuda/graph/operation_graph.h"
#include "kernels/cuda/libraries/cudnn_api.h"

namespace firstdiff::cuda::graph {

/// Each view is [B, H, L, D], with a stride of 1 along D.
struct AttentionOperands {
  View q;
  View k;
  View v;
  View y;
  View logsumexp;  ///< Float32, with a D of 1. The forward pass may leave it out.
  View bias;       ///< Optional; [B or 1, H or 1, Lq, Lk].
  double scale = 1;
  bool causal = false;
};

struct GradientOperands {
  View dy;
  View dq;
  View dk;
  View dv;
  View row_sums;  ///< Scratch memory like the logsumexp.
  View dq_sums;   ///< Zeros in float32, like q.
  /// Optional; [B, 1, 1, 1] of int32. They say how many queries and keys count.
  View query_counts;
  View key_counts;
};

void add_attention(OperationGraph& graph, const Version& cudnn, const AttentionOperands& operands);

void add_attention_gradients(OperationGraph& graph, const Version& cudnn,
                             const AttentionOperands& operands, const GradientOperands& gradients);

}  // namespace firstdiff::cuda::graph
