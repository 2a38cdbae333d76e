#include <algorithm>
#include <set>

#include "base/enum_names.h"
#include "kernels/core/backend.h"
#include "tools/pack/python_text.h"
#include "tools/pack/torch_call.h"
#include "tools/reduce/operands.h"

namespace firstdiff {
namespace {

class EquivalentWriter {
 public:
  EquivalentWriter(const Graph& graph, const Layer& layer) : graph_(graph), layer_(layer) {
    call_.results.assign(layer.outputs.size(), -1);
    call_.results.at(0) = 0;
  }

  TorchCall run() {
    call_.expression = expression();
    return std::move(call_);
  }

 private:
  std::string expression() {
    static const std::set<std::string> kUnary{"relu",  "sigmoid", "tanh", "exp", "log", "sqrt",
                                              "rsqrt", "erf",     "sin",  "cos", "abs", "neg"};
    static const std::set<std::string> kBinary{"add", "sub", "mul", "div"};
    const std::string& op = layer_.op;
    require(!layer_.inputs.empty() && is_float(type(0).dtype));
    if (op == "conv" || op == "conv_transpose") return convolution();
    if (op == "conv_backward") return convolution_backward();
    if (op == "matmul" || op == "gemm") return product();
    if (op == "attention") return attention();
    if (op == "max_pool" || op == "avg_pool") return pooling();
    if (op.ends_with("_norm")) return norm();
    if (op == "global_avg_pool")
      return text("F.adaptive_avg_pool{}d({}, 1)", rank(0) - 2, operand(0, "x"));
    if (op == "softmax" || op == "log_softmax") {
      require(integer("flatten", 0) == 0);
      return text("torch.{}({}, {}, dtype={})", op, operand(0, "x"), integer("axis", -1),
                  out_dtype());
    }
    if (op == "gelu") {
      const bool tanh = attribute<std::string>("approximate", "none") == "tanh";
      return text("F.gelu({}{})", operand(0, "x"), tanh ? ", approximate=\"tanh\"" : "");
    }
    if (kUnary.contains(op)) return text("torch.{}({})", op, operand(0, "x"));
    require(kBinary.contains(op) && layer_.inputs.size() == 2);
    return text("torch.{}({})", op, operands({"a", "b"}));
  }

  void require(bool holds) const {
    if (!holds) fail<Unsupported>("firstdiff knows no single PyTorch call for this {}", layer_.op);
  }

  [[nodiscard]] bool has(size_t input) const {
    return input < layer_.inputs.size() && layer_.inputs[input] != kNoTensor;
  }
  [[nodiscard]] const TensorType& type(size_t input) const {
    return graph_.tensor(layer_.inputs.at(input)).type;
  }
  [[nodiscard]] int64_t rank(size_t input) const { return std::ssize(type(input).shape); }
  [[nodiscard]] DType result_dtype() const {
    return graph_.tensor(layer_.outputs[0].tensor).type.dtype;
  }
  [[nodiscard]] std::string out_dtype() const { return "torch." + name_of(result_dtype()); }

  std::string operand(size_t input, const char* variable) {
    if (!has(input)) return "None";
    call_.operands.push_back({variable, layer_.inputs[input]});
    return variable;
  }

  /// Binds the first inputs to these variables, and returns them as a list of arguments.
  std::string operands(const std::vector<const char*>& variables) {
    std::vector<std::string> words;
    words.reserve(variables.size());
    for (const char* variable : variables) words.push_back(operand(words.size(), variable));
    return join(words, ", ");
  }

  template <class Value>
  [[nodiscard]] Value attribute(const std::string& name, const Value& fallback) const {
    const auto found = layer_.attributes.find(name);
    const Value* value =
        found == layer_.attributes.end() ? nullptr : std::get_if<Value>(&found->second);
    return value == nullptr ? fallback : *value;
  }
  [[nodiscard]] int64_t integer(const std::string& name, int64_t fallback, size_t index = 0) const {
    return integer_attribute(layer_, name, fallback, index);
  }
  [[nodiscard]] double real(const std::string& name, double fallback) const {
    const bool whole = layer_.attributes.contains(name);
    return attribute(name, whole ? static_cast<double>(integer(name, 0)) : fallback);
  }

  /// One number for each spatial axis.
  [[nodiscard]] std::string per_axis(const std::string& name, int64_t fallback) const {
    Shape numbers;
    for (int64_t axis = 0; axis < rank(0) - 2; ++axis)
      numbers.push_back(integer(name, fallback, axis));
    return index_text(numbers);
  }

  /// PyTorch pads both ends alike.
  [[nodiscard]] std::string padding() const {
    const size_t axes = type(0).shape.size() - 2;
    const bool has_ends = attribute("pads", Shape{}).size() == 2 * axes;
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t before = integer("pads", 0, axis);
      require(before >= 0 && (!has_ends || before == integer("pads", 0, axes + axis)));
    }
    return per_axis("pads", 0);
  }

  [[nodiscard]] std::string geometry(bool transposed) const {
    return text("{}, {}, {}, {}, {}, {}", per_axis("strides", 1), padding(),
                per_axis("dilations", 1), python_bool(transposed),
                per_axis(transposed ? "output_padding" : "", 0), integer("groups", 1));
  }

  std::string convolution() {
    return text("torch.convolution({}, {})", operands({"x", "weight", "bias"}),
                geometry(layer_.op == "conv_transpose"));
  }

  std::string convolution_backward() {
    std::vector<std::string> mask;
    call_.results.clear();
    for (int64_t i = 0; i < 3; ++i) {
      mask.push_back(python_bool(integer("gradients", 1, i) != 0));
      if (integer("gradients", 1, i) != 0) call_.results.push_back(i);
    }
    return text("torch.ops.aten.convolution_backward({}, [{}], {}, [{}])",
                operands({"dy", "x", "weight"}), type(0).shape.at(1),
                geometry(integer("transposed", 0) != 0), join(mask, ", "));
  }

  std::string product() {
    std::string factors = operand(0, "a");
    if (integer("transpose_a", 0) != 0 && rank(0) > 1) factors += ".transpose(-2, -1)";
    factors += ", " + operand(1, "b");
    if (integer("transpose_b", 0) != 0 && rank(1) > 1) factors += ".transpose(-2, -1)";
    const bool plain = rank(0) == 2 && rank(1) == 2;
    const std::string wider = result_dtype() == type(0).dtype ? "" : ", out_dtype=" + out_dtype();
    if (has(2)) {
      require(plain);
      return text("torch.addmm({}, {}{}, beta={}, alpha={})", operand(2, "c"), factors, wider,
                  python_real(real("beta", 1)), python_real(real("alpha", 1)));
    }
    require(real("alpha", 1) == 1 && (plain || wider.empty()));
    return text("torch.{}({}{})", plain ? "mm" : "matmul", factors, wider);
  }

  std::string attention() {
    const bool causal = integer("causal", 0) != 0;
    require(rank(0) == 4 && real("softcap", 0) == 0 && integer("causal_offset", 0) == 0 &&
            !(causal && has(3)));
    return text(
        "F.scaled_dot_product_attention({}, is_causal={}{}{})", operands({"q", "k", "v", "mask"}),
        python_bool(causal),
        layer_.attributes.contains("scale") ? ", scale=" + python_real(real("scale", 0)) : "",
        type(0).shape[1] == type(1).shape[1] ? "" : ", enable_gqa=True");
  }

  std::string pooling() {
    const std::string window =
        text("F.{}{}d({}, {}, {}, {}", layer_.op, rank(0) - 2, operand(0, "x"),
             per_axis("kernel", 1), per_axis("strides", 1), padding());
    // PyTorch and firstdiff differ in whether a last window may start in the padding.
    require(integer("ceil_mode", 0) == 0);
    for (int64_t axis = 0; axis < rank(0) - 2; ++axis)
      require(2 * integer("pads", 0, axis) <= integer("kernel", 1, axis));
    if (layer_.op == "max_pool") return text("{}, {})", window, per_axis("dilations", 1));
    require(per_axis("dilations", 1) == per_axis("", 1) && integer("divisor_override", 0) == 0);
    return text("{}, count_include_pad={})", window,
                python_bool(integer("count_include_pad", 0) != 0));
  }

  std::string norm() {
    const std::string epsilon = python_real(real("epsilon", 1e-5));
    const std::string x = operand(0, "x");
    const std::string scale = operand(1, "scale");
    const std::string bias = operand(2, "bias");
    const std::string affine = text("weight={}, bias={}, eps={}", scale, bias, epsilon);
    // The functions of F refuse the single values that a shrunk case may have.
    if (layer_.op == "instance_norm") {
      return text("torch.instance_norm({}, {}, {}, None, None, True, 0.0, {}, True)", x, scale,
                  bias, epsilon);
    }
    if (layer_.op == "group_norm")
      return text("torch.group_norm({}, {}, {})", x, integer("groups", 1), affine);
    if (layer_.op == "batch_norm") {
      const std::string mean = operand(3, "mean");
      return text("F.batch_norm({}, {}, {}, {})", x, mean, operand(4, "variance"), affine);
    }
    const int64_t axis = (integer("axis", -1) + rank(0)) % rank(0);
    const Shape normalised(type(0).shape.begin() + axis, type(0).shape.end());
    require((!has(1) || type(1).shape == normalised) && (!has(2) || type(2).shape == normalised));
    if (layer_.op == "rms_norm")
      return text("F.rms_norm({}, {}, {}, {})", x, index_text(normalised), scale, epsilon);
    require(layer_.op == "layer_norm");
    return text("F.layer_norm({}, {}, {})", x, index_text(normalised), affine);
  }

  const Graph& graph_;
  const Layer& layer_;
  TorchCall call_;
};

}  // namespace

TorchCall equivalent_call(const Graph& graph, const Layer& layer) {
  return EquivalentWriter(graph, layer).run();
}

}  // namespace firstdiff
