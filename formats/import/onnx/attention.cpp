// Attention. A cache of past keys, windows and padded lengths become steps before the layer, and
// so does the output of the scores.
#include <algorithm>
#include <limits>

#include "base/enum_names.h"
#include "base/error.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

enum AttentionOperand : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };

struct AttentionSizes {
  int64_t batch = 0;
  int64_t queries = 0;
  int64_t past = 0;
  int64_t keys = 0;  // This includes the past keys.
};

AttentionSizes attention_sizes(const Translation& node) {
  const Shape q = node.shape(kQuery);
  const Shape k = node.shape(kKey);
  if ((q.size() != 3 && q.size() != 4) || k.size() != q.size() ||
      node.shape(kValue).size() != q.size()) {
    node.reject("needs a query, key and value that all have 3 dimensions, or all 4");
  }
  if (node.has(kPastKey) != node.has(kPastValue) ||
      (node.has(kPastKey) && (node.shape(kPastKey).size() != 4 || node.has(kLengths)))) {
    node.reject("needs past_key and past_value together, in 4 dimensions, and then no lengths");
  }
  const int64_t past = node.has(kPastKey) ? node.shape(kPastKey)[2] : 0;
  return {q[0], q[q.size() - 2], past, past + k[k.size() - 2]};
}

// The keys or values with the past ones before them, which is also the node's output `operand`.
TensorId with_past(Translation& node, size_t operand, const std::string& role, int64_t length) {
  const size_t past = operand - kKey + kPastKey;
  const std::vector<std::string>& outputs = node.node().outputs;
  const std::string present = operand < outputs.size() ? outputs[operand] : "";
  TensorId id = node.operand(operand);
  if (!node.has(past) && present.empty()) return id;

  const Shape shape = node.shape(operand);
  const bool packed = shape.size() == 3;
  const Attributes swap{{"perm", Shape{0, 2, 1, 3}}};
  if (packed) {
    const Shape heads{shape[0], shape[1], node.required<int64_t>("kv_num_heads"), -1};
    id = node.add_step(role + "_heads", "reshape", {id}, {{"shape", heads}});
    id = node.add_step(role + "_by_head", "transpose", {id}, swap);
  }
  std::vector<TensorId> parts{id};
  if (node.has(past)) parts.insert(parts.begin(), node.operand(past));
  id = node.add_step("present_" + role, "concat", parts, {{"axis", int64_t{2}}}, present);
  if (!packed) return id;
  id = node.add_step(role + "_by_token", "transpose", {id}, swap);
  return node.add_step(role + "_packed", "reshape", {id},
                       {{"shape", Shape{shape[0], length, shape[2]}}});
}

struct KeyWindow {
  Shape lengths;  // The number of keys in each batch item.
  // The first query's position. Without it, the last query lies at the last key.
  std::optional<int64_t> first_query;
  int64_t left = -1;  // How many keys before the query are visible; negative for all.
  int64_t right = -1;
};

// The mask is computed as it is read, because a few bytes of a model can describe a mask of any
// size.
class VisibleKeys final : public Array {
 public:
  VisibleKeys(TensorType type, KeyWindow window)
      : Array(std::move(type)), window_(std::move(window)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    const int64_t queries = type().shape[2];
    const int64_t keys = type().shape[3];
    while (!out.empty()) {
      const int64_t row = offset / keys;
      const int64_t length = window_.lengths.at(static_cast<size_t>(row / queries));
      const int64_t query = window_.first_query.value_or(length - queries) + row % queries;
      for (int64_t key = offset % keys; key < keys && !out.empty(); ++key, ++offset) {
        out.front() = static_cast<std::byte>(key < length &&
                                             (window_.left < 0 || query - key <= window_.left) &&
                                             (window_.right < 0 || key - query <= window_.right));
        out = out.subspan(1);
      }
    }
  }

 private:
  KeyWindow window_;
};

// Which keys each query may see by the windows and lengths, or null if the node has neither.
ArrayPtr visible_keys(Translation& node, const AttentionSizes& sizes, bool causal) {
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.integer("right_window_size", -1);
  const bool padded = node.has(kLengths);
  if (left < 0 && right < 0 && !padded) return nullptr;
  const Shape lengths = padded ? node.integers(kLengths, "nonpad_kv_seqlen") : Shape{sizes.keys};
  if (padded &&
      (std::ssize(lengths) != sizes.batch ||
       !std::ranges::all_of(lengths, [&](int64_t n) { return n >= 0 && n <= sizes.keys; }))) {
    node.reject(text("has the nonpad_kv_seqlen {}, but needs {} from 0 to {}", index_text(lengths),
                     count_text(sizes.batch, "length"), sizes.keys));
  }
  const TensorType type{DType::kBool, {std::ssize(lengths), 1, sizes.queries, sizes.keys}};
  if (element_count(type.shape) > kMostImportElements * 64) {
    node.reject(text("would need a mask of {}, which is too large", shape_text(type.shape)));
  }
  return std::make_shared<VisibleKeys>(
      type, KeyWindow{lengths, padded ? std::nullopt : std::optional(sizes.past), left,
                      causal ? 0 : right});
}

TensorId attention_mask(Translation& node, int64_t keys, const ArrayPtr& visible) {
  const TensorId band = visible ? node.add_constant("visible", visible) : kNoTensor;
  if (!node.has(kMask)) return band;
  TensorId mask = node.operand(kMask);
  const TensorType type = node.type(kMask);
  const double hidden = is_float(type.dtype) ? -std::numeric_limits<double>::infinity() : 0;
  const auto filler = [&] {
    return node.add_constant("hidden", array_from_values({type.dtype, {}}, {{hidden}}));
  };
  // Opset 23 broadcasts a last axis of 1. Later ones hide the keys that a mask does not reach.
  const int64_t reach = type.shape.empty() ? keys : type.shape.back();
  if (reach < keys && (reach != 1 || node.opset() > 23)) {
    Shape pads(2 * type.shape.size());
    pads.back() = keys - reach;
    mask = node.add_step("padded_mask", "pad", {mask, filler()}, {{"pads", pads}});
  }
  return visible ? node.add_step("mask", "where", {band, mask, filler()}) : mask;
}

// Each mode includes the stages of those before it.
enum ScoresMode : int64_t { kProducts, kCapped, kMasked, kProbabilities };
constexpr size_t kScoresOutput = 3;

void add_scores(Translation& node, std::vector<TensorId> operands, Attributes attributes) {
  const int64_t mode = node.integer("qk_matmul_output_mode", kProducts);
  if (mode < kCapped) attributes.erase("softcap");
  if (mode < kMasked) {
    attributes.erase("causal");
    attributes.erase("causal_offset");
    operands.resize(kMask);
  }
  if (mode == kProbabilities) attributes["softmax"] = int64_t{1};
  node.add_step("scores", "attention_scores", std::move(operands), std::move(attributes),
                node.node().outputs[kScoresOutput]);
}

}  // namespace

void attention(Translation& node) {
  const AttentionSizes sizes = attention_sizes(node);
  const DType dtype = node.type(kQuery).dtype;
  const DType softmax = onnx_dtype(node.integer("softmax_precision", 1)).value_or(dtype);
  if (size_of(softmax) < size_of(DType::kFloat32) && softmax != dtype) {
    node.give_up(text("with softmax_precision {} for {}", name_of(softmax), name_of(dtype)));
  }
  if (node.shape(kQuery).size() == 3) {
    node.set("heads", node.required<int64_t>("q_num_heads"));
    node.set("kv_heads", node.required<int64_t>("kv_num_heads"));
  }
  const bool causal = node.integer("is_causal", 0) != 0;
  const ArrayPtr visible = visible_keys(node, sizes, causal);
  if (causal && !visible) {
    node.set("causal", int64_t{1});
    node.set("causal_offset", sizes.past);
  }
  const std::vector<TensorId> operands{
      node.operand(kQuery), with_past(node, kKey, "key", sizes.keys),
      with_past(node, kValue, "value", sizes.keys), attention_mask(node, sizes.keys, visible)};
  if (node.is_used(kScoresOutput)) add_scores(node, operands, node.layer().attributes);
  node.use_operands(operands);
  node.keep_outputs(1);
}

}  // namespace firstdiff::from_onnx
