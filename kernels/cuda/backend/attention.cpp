// Attention and its gradients: bringing a case into the form that cuDNN's fused kernels take.
#include <tuple>

#include "base/enum_names.h"
#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/graph_engines.h"
#include "kernels/cuda/graph/attention_graph.h"
#include "kernels/run/evaluate.h"
#include "kernels/shapes/attention_rule.h"

namespace firstdiff::cuda {
namespace {

constexpr int64_t kVectorElements = 8;  // The kernels load 16 bytes at a time.

/// A layer of `attention` or `attention_backward`, as read from its call.
struct FusedCase {
  explicit FusedCase(const Call& call) : backward(call.layer->op == "attention_backward") {
    Signature signature(*call.layer, call.inputs);
    attention = backward ? read_attention(signature, 1, 6) : read_attention(signature, 0, 3);
    if (signature.has_input(attention.mask_input)) mask = call.inputs[attention.mask_input];
    if (signature.has("gradients")) wanted = signature.integers("gradients", 4, 0);
  }

  bool backward;
  Attention attention;
  View mask;
  Shape wanted{1, 1, 1, 0};  ///< dq, dk, dv and dmask.
};

bool loads_in_vectors(const View& view) {
  for (int axis = 0; axis < 3; ++axis) {
    if (view.strides[axis] % kVectorElements != 0) return false;
  }
  return view.strides[3] == 1 && alignment_of(view.data) >= 16 && is_unaliased(view);
}

class FusedCall {
 public:
  explicit FusedCall(LibraryAttempt& attempt) : attempt_(attempt), case_(call_) {}

  Launch run() {
    const int first = attention_.q_input;
    graph::AttentionOperands operands{.q = input(first, attention_.width, "q"),
                                      .k = input(first + 1, attention_.width, "k"),
                                      .v = input(first + 2, attention_.value_width, "v"),
                                      .bias = bias(),
                                      .scale = attention_.scale,
                                      .causal = attention_.causal};
    graph::OperationGraph graph;
    if (case_.backward) {
      operands.y = input(4, attention_.value_width, "y");
      const View totals = with_unit_axis(call_.inputs[5], 3);
      operands.logsumexp = as_packed(attempt_.input(totals, is_packed(totals, Layout::kRowMajor),
                                                    Layout::kRowMajor, "the logsumexp"));
      graph::add_attention_gradients(graph, cudnn_, operands, gradients(operands));
    } else {
      operands.y = output(0, attention_.value_width);
      if (call_.outputs.size() > 1) {
        const View totals = with_unit_axis(call_.outputs[1], 3);
        const bool usable =
            is_packed(totals, Layout::kRowMajor) && !attempt_.overwrites_input(totals);
        operands.logsumexp = as_packed(attempt_.output(totals, usable, Layout::kRowMajor));
      }
      graph::add_attention(graph, cudnn_, operands);
    }
    Launch launch = graph::run(attempt_, graph, operands.q.dtype);
    // The bounds for an unknown method apply, since they were measured on these same kernels.
    launch.method = Method::kUnknown;
    if (states_lengths()) launch.settings["lengths"] = "stated";
    return launch;
  }

 private:
  static View as_packed(const View& view) { return packed(view, Layout::kRowMajor); }

  [[nodiscard]] View by_heads(const View& view, int64_t features) const {
    View heads = view;
    if (attention_.packed) {
      heads.rank = 4;
      heads.shape = {view.shape[0], view.shape[2] / features, view.shape[1], features};
      heads.strides = attention_.strides_of(view, features);
    }
    return with_plain_unit_strides(heads, Layout::kRowMajor);
  }

  View input(int number, int64_t features, const char* name) {
    const View view = by_heads(call_.inputs[number], features);
    return attempt_.input(view, loads_in_vectors(view), Layout::kRowMajor, name);
  }

  View output(size_t number, int64_t features) {
    const View view = by_heads(call_.outputs.at(number), features);
    return attempt_.output(view, loads_in_vectors(view) && !attempt_.overwrites_input(view),
                           Layout::kRowMajor);
  }

  View scratch(View like, DType dtype, std::optional<double> value = std::nullopt) {
    like.dtype = dtype;
    const View view = attempt_.temporary(like, Layout::kRowMajor);
    if (value) attempt_.fill(view, *value);
    return view;
  }

  View bias() {
    if (!case_.mask.present()) return {};
    const Dims& strides = attention_.mask_strides;
    const View mask = with_plain_unit_strides(
        {case_.mask.data,
         case_.mask.dtype,
         4,
         {strides[0] == 0 ? 1 : attention_.batches, strides[1] == 0 ? 1 : attention_.heads,
          attention_.queries, attention_.keys},
         strides},
        Layout::kRowMajor);
    if (mask.dtype != DType::kBool) {
      const bool usable =
          mask.strides[3] == 1 && is_unaliased(mask) && alignment_of(mask.data) >= 16;
      return attempt_.input(mask, usable, Layout::kRowMajor, "the mask");
    }
    attempt_.substitute("the mask as 0 and -infinity");
    const DType dtype = call_.inputs[0].dtype;
    const View sums = scratch(mask, dtype);
    const View one_value{.rank = 0};
    const Layer choice{.name = call_.layer->name, .op = "where"};
    evaluate(attempt_.session().device(),
             {&choice,
              {mask, scratch(one_value, dtype, 0), scratch(one_value, dtype, -kInfinity)},
              {sums}});
    return sums;
  }

  // NVIDIA's front end, and so PyTorch, passes the lengths to avoid a fault of those releases.
  [[nodiscard]] bool states_lengths() const {
    const bool affected =
        std::tie(cudnn_.major, cudnn_.minor, cudnn_.patch) <= std::tuple(9, 15, 0);
    return case_.backward && affected && attention_.keys % 128 != 0;
  }

  graph::GradientOperands gradients(const graph::AttentionOperands& operands) {
    size_t next = 0;
    // cuDNN computes all three gradients, whichever are wanted.
    const auto gradient = [&](int which, const View& of) {
      return case_.wanted[which] != 0 ? output(next++, of.shape[3]) : scratch(of, of.dtype);
    };
    graph::GradientOperands all{.dy = input(0, attention_.value_width, "dy"),
                                .dq = gradient(0, operands.q),
                                .dk = gradient(1, operands.k),
                                .dv = gradient(2, operands.v),
                                .row_sums = scratch(operands.logsumexp, DType::kFloat32),
                                .dq_sums = scratch(operands.q, DType::kFloat32, 0)};
    if (!states_lengths()) return all;
    const View each{.rank = 4, .shape = {attention_.batches, 1, 1, 1}};
    all.query_counts = scratch(each, DType::kInt32, static_cast<double>(attention_.queries));
    all.key_counts = scratch(each, DType::kInt32, static_cast<double>(attention_.keys));
    return all;
  }

  LibraryAttempt& attempt_;
  const Call& call_ = attempt_.call();
  const FusedCase case_;
  const Attention& attention_ = case_.attention;
  const Version& cudnn_ = attempt_.session().cudnn().version();
};

}  // namespace

std::string unfusable_case(const Call& call) {
  const FusedCase fused(call);
  const Attention& attention = fused.attention;
  const DType dtype = call.inputs[0].dtype;
  if (!is_half(dtype)) return name_of(dtype);
  for (const int64_t width : {attention.width, attention.value_width}) {
    if (width % kVectorElements != 0 || width > 256) return text("heads of {} features", width);
  }
  if (attention.keys == 1) return "a single key";
  if (attention.softcap != 0) return "a soft cap";
  if (attention.causal && attention.causal_offset != 0) return "a causal offset";
  if (attention.causal && attention.queries == 1) return "a single causal query";
  if (fused.mask.present() && fused.mask.dtype != dtype && fused.mask.dtype != DType::kBool)
    return text("a mask in {}", name_of(fused.mask.dtype));
  if (fused.wanted[3] != 0) return "the mask's gradient";
  if (fused.backward && call.inputs[5].dtype != DType::kFloat32)
    return "a logsumexp not in float32";
  return "";
}

std::string lack_of_fused_attention(Session& session, const Call& call) {
  if (session.cudnn().version().major < 9) return "a cuDNN before 9";
  const int gpu = session.gpu().compute_capability().first;
  if (gpu < 8) return "a GPU before compute capability 8.0";
  const Attention attention = FusedCase(call).attention;
  const int64_t widest = std::max(attention.width, attention.value_width);
  return gpu != 9 && widest > 128 ? text("heads of {} features on this GPU", widest) : "";
}

Launch run_fused_attention(LibraryAttempt& attempt) { return FusedCall(attempt).run(); }

}  // namespace firstdiff::cuda
