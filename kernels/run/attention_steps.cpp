#include "kernels/run/attention_steps.h"

#include "base/enum_names.h"
#include "formats/core/kernel_name.h"
#include "kernels/run/evaluate.h"
#include "kernels/run/packed.h"
#include "kernels/shapes/attention_rule.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff {
namespace {

constexpr int64_t kScoresAtOnce = int64_t{1} << 25;

/// Some batch items and some of their queries. Its views are [B, key heads, group, L, D].
struct QueryBlock {
  int64_t first_batch = 0;
  int64_t batches = 0;
  int64_t first_query = 0;
  int64_t queries = 0;
};

class AttentionSteps {
 public:
  AttentionSteps(Backend& backend, const Call& call, const Tuning& tuning,
                 const Attention& attention, const QueryBlock& block)
      : backend_(backend), call_(call), tuning_(tuning), attention_(attention), block_(block) {}

  [[nodiscard]] const std::vector<std::string>& kernels() const { return kernels_; }

  Launch run() {
    const DType dtype = call_.inputs[0].dtype;
    const View scores = masked(capped(step(
        "matmul", {of_queries(call_.inputs[0], attention_.width), of_keys(1, attention_.width)},
        {{"transpose_b", int64_t{1}},
         {"alpha", attention_.scale},
         {"out_dtype", name_of(compute_dtype(dtype))}})));
    const Attributes last_axis{{"axes", int64_t{-1}}};
    if (call_.outputs.size() > 1) {
      const View& totals = call_.outputs[1];
      run_into(part(totals, totals.strides, 1), "reduce_log_sum_exp", {scores}, last_axis);
    }
    const View sees_no_key = step("is_inf", {step("reduce_max", {scores}, last_axis)},
                                  {{"detect_positive", int64_t{0}}});
    const View weights = step("where", {sees_no_key, constant(0), step("softmax", {scores})});
    return run_into(
        of_queries(call_.outputs[0], attention_.value_width), "matmul",
        {step("cast", {weights}, {{"to", name_of(dtype)}}), of_keys(2, attention_.value_width)});
  }

 private:
  /// This block's part of a view whose strides over [B, H, L, D] are `strides`.
  [[nodiscard]] View part(const View& whole, const Dims& strides, int64_t features) const {
    const int64_t offset = block_.first_batch * strides[0] + block_.first_query * strides[2];
    const int64_t group = attention_.group();
    return {static_cast<std::byte*>(whole.data) + offset * size_of(whole.dtype),
            whole.dtype,
            5,
            {block_.batches, attention_.kv_heads, group, block_.queries, features},
            {strides[0], group * strides[1], strides[1], strides[2], strides[3]}};
  }

  [[nodiscard]] View of_queries(const View& whole, int64_t features) const {
    return part(whole, attention_.strides_of(whole, features), features);
  }

  [[nodiscard]] View of_keys(int input, int64_t features) const {
    const View& whole = call_.inputs[input];
    const Dims strides = attention_.strides_of(whole, features);
    const int64_t offset = block_.first_batch * strides[0];
    return {static_cast<std::byte*>(whole.data) + offset * size_of(whole.dtype),
            whole.dtype,
            5,
            {block_.batches, attention_.kv_heads, 1, attention_.keys, features},
            {strides[0], strides[1], 0, strides[2], strides[3]}};
  }

  View temporary(const TensorType& type) {
    Memory& memory = backend_.device().memory();
    return contiguous_view(buffers_.emplace_back(memory.allocate(byte_count(type))).get(), type);
  }

  View generated(const TensorType& type, const Recipe& recipe) {
    const View view = temporary(type);
    backend_.device().generate(recipe, view);
    return view;
  }

  View constant(double value) {
    return generated({compute_dtype(call_.inputs[0].dtype), {}}, {Distribution::kConstant, value});
  }

  Launch run_into(const View& output, const char* op, std::vector<View> inputs,
                  Attributes attributes = {}) {
    const Layer layer{.name = call_.layer->name,
                      .op = op,
                      .attributes = std::move(attributes),
                      .permissions = call_.layer->permissions};
    Launch launch = backend_.run({&layer, std::move(inputs), {output}}, tuning_);
    add_kernel_names(kernels_, launch.kernels);
    return launch;
  }

  View step(const char* op, const std::vector<View>& inputs, const Attributes& attributes = {}) {
    const Layer layer{.op = op, .attributes = attributes};
    const View output = temporary(plan_of({&layer, inputs}).outputs.front().type);
    mark_unwritten(backend_.device(), output);
    run_into(output, op, inputs, attributes);
    return output;
  }

  View capped(const View& scores) {
    if (attention_.softcap == 0) return scores;
    const View cap = constant(attention_.softcap);
    return step("mul", {step("tanh", {step("div", {scores, cap})}), cap});
  }

  View masked(View scores) {
    const auto keep = [&](const View& seen) {
      scores = step("where", {seen, scores, constant(-kInfinity)});
    };
    if (call_.inputs.size() > 3 && call_.inputs[3].present()) {
      const View mask = part(call_.inputs[3], attention_.mask_strides, attention_.keys);
      if (mask.dtype == DType::kBool) {
        keep(mask);
      } else {
        scores = step("add", {scores, step("cast", {mask}, {{"to", name_of(scores.dtype)}})});
      }
    }
    if (attention_.causal) {
      const auto last = static_cast<double>(block_.first_query + attention_.causal_offset);
      keep(step("less_equal",
                {generated({DType::kInt64, {attention_.keys}}, {Distribution::kRamp, 0, 1}),
                 generated({DType::kInt64, {block_.queries, 1}}, {Distribution::kRamp, last, 1})}));
    }
    return scores;
  }

  Backend& backend_;
  const Call& call_;
  const Tuning& tuning_;
  const Attention& attention_;
  QueryBlock block_;
  std::vector<Buffer> buffers_;
  std::vector<std::string> kernels_;
};

}  // namespace

Launch run_attention_in_steps(Backend& backend, const Call& call, const Tuning& tuning) {
  Signature signature(*call.layer, call.inputs);
  const Attention attention = read_attention(signature, 0, 3);
  if (call.outputs[0].count() == 0 || call.inputs[1].count() == 0)
    return evaluate(backend.device(), call);

  std::vector<Buffer> copies;
  const Call safe = with_inputs_preserved(backend.device().memory(), call, copies);
  const int64_t per_query = attention.heads * attention.keys;
  const auto queries = math::clamp<int64_t>(kScoresAtOnce / per_query, 1, attention.queries);
  const auto batches = math::max<int64_t>(kScoresAtOnce / per_query / attention.queries, 1);
  Launch launch;
  std::vector<std::string> kernels;
  for (int64_t batch = 0; batch < attention.batches; batch += batches) {
    for (int64_t query = 0; query < attention.queries; query += queries) {
      const QueryBlock block{batch, math::min(batches, attention.batches - batch), query,
                             math::min(queries, attention.queries - query)};
      AttentionSteps steps(backend, safe, tuning, attention, block);
      launch = steps.run();
      add_kernel_names(kernels, steps.kernels());
    }
  }
  launch.kernels = std::move(kernels);
  launch.algorithm = "products and softmax";
  return launch;
}

}  // namespace firstdiff
