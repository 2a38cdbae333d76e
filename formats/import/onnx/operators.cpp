#include "formats/import/onnx/operators.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff {
namespace {

struct OnnxOperator {
  std::string_view type;
  std::string_view op;
  /// Every attribute that the node may have; any other is refused. `a` is passed to the op, `a>b`
  /// is passed as `b`, and `-a` is left to `translate` or cannot affect the result.
  std::string_view attributes = {};
  void (*translate)(Translation&) = nullptr;
  int64_t since = 0;  ///< The first opset in which the operator has this meaning.
};

constexpr std::string_view kReduceAttributes = "keepdims -axes -noop_with_empty_axes";
constexpr std::string_view kConvAttributes =
    "strides dilations pads group>groups -auto_pad -kernel_shape";
constexpr std::string_view kArgAttributes = "axis keepdims select_last_index";

constexpr auto kOnnxOperators = std::to_array<OnnxOperator>({
    {"Conv", "conv", kConvAttributes, from_onnx::conv},
    {"ConvTranspose", "conv_transpose",
     "strides dilations pads group>groups output_padding -auto_pad -kernel_shape -output_shape",
     from_onnx::conv_transpose},
    {"Gemm", "gemm", "alpha beta transA>transpose_a transB>transpose_b"},
    {"MatMul", "matmul"},
    {"Einsum", "einsum", "equation", from_onnx::einsum},
    {"Attention", "attention",
     "scale softcap -is_causal -q_num_heads -kv_num_heads -softmax_precision "
     "-qk_matmul_output_mode -left_window_size -right_window_size",
     from_onnx::attention},
    {"RotaryEmbedding", "rotary_embedding",
     "interleaved num_heads>heads rotary_embedding_dim>rotary_dim"},

    {"RNN", "rnn",
     "direction hidden_size clip layout>batch_first activation_alpha>alphas activation_beta>betas "
     "-activations",
     from_onnx::recurrent, 7},
    {"GRU", "gru",
     "direction hidden_size clip layout>batch_first activation_alpha>alphas activation_beta>betas "
     "-activations linear_before_reset",
     from_onnx::recurrent, 7},
    {"LSTM", "lstm",
     "direction hidden_size clip layout>batch_first activation_alpha>alphas activation_beta>betas "
     "-activations input_forget",
     from_onnx::recurrent, 7},
    {"DFT", "dft", "inverse onesided -axis", from_onnx::dft},
    {"STFT", "stft", "onesided", from_onnx::stft},

    {"QuantizeLinear", "quantize", "axis block_size saturate -output_dtype -precision",
     from_onnx::quantize_linear},
    {"DequantizeLinear", "dequantize", "axis block_size -output_dtype",
     from_onnx::dequantize_linear},
    {"DynamicQuantizeLinear", "dynamic_quantize"},
    {"MatMulInteger", "integer_matmul"},
    {"ConvInteger", "integer_conv", kConvAttributes, from_onnx::conv},
    {"QLinearMatMul", "integer_matmul", "", from_onnx::qlinear_matmul},
    {"QLinearConv", "integer_conv", kConvAttributes, from_onnx::qlinear_conv},

    {"com.microsoft::QuantizeLinear", "quantize", "axis", from_onnx::quantize_linear},
    {"com.microsoft::DequantizeLinear", "dequantize", "axis"},
    {"com.microsoft::QGemm", "integer_matmul", "alpha transA>transpose_a transB>transpose_b",
     from_onnx::qgemm},
    {"com.microsoft::MatMulNBits", "packed_matmul",
     "bits block_size -K -N -accuracy_level -weight_prepacked", from_onnx::matmul_nbits},
    {"com.microsoft::QLinearAdd", "quantized_add", "", from_onnx::qlinear_binary},
    {"com.microsoft::QLinearMul", "quantized_mul", "", from_onnx::qlinear_binary},
    {"com.microsoft::QLinearSigmoid", "quantized_sigmoid", "", from_onnx::qlinear_unary},
    {"com.microsoft::QLinearLeakyRelu", "quantized_leaky_relu", "alpha", from_onnx::qlinear_unary},
    {"com.microsoft::QLinearWhere", "quantized_where", "", from_onnx::qlinear_where},
    {"com.microsoft::QLinearConcat", "quantized_concat", "axis"},
    {"com.microsoft::QLinearSoftmax", "quantized_softmax", "axis -opset",
     from_onnx::qlinear_softmax},
    {"com.microsoft::QLinearAveragePool", "quantized_avg_pool",
     "kernel_shape>kernel strides pads ceil_mode count_include_pad -auto_pad -channels_last",
     from_onnx::qlinear_average_pool},
    {"com.microsoft::QLinearGlobalAveragePool", "quantized_global_avg_pool", "-channels_last",
     from_onnx::qlinear_unary},
    {"com.microsoft::Gelu", "gelu"},
    {"com.microsoft::BiasGelu", "gelu"},
    {"com.microsoft::FastGelu", "gelu", "", from_onnx::fast_gelu},
    {"com.microsoft::QuickGelu", "silu", "-alpha", from_onnx::quick_gelu},
    {"com.microsoft::FusedMatMul", "matmul",
     "alpha transA>transpose_a transB>transpose_b -transBatchA -transBatchB"},
    {"com.microsoft::SkipLayerNormalization", "skip_layer_norm", "-epsilon",
     from_onnx::skip_layer_normalization},

    {"BatchNormalization", "batch_norm", "epsilon -momentum -spatial -training_mode",
     from_onnx::batch_normalization, 7},
    {"LayerNormalization", "layer_norm", "axis epsilon -stash_type",
     from_onnx::layer_normalization},
    {"RMSNormalization", "rms_norm", "axis epsilon -stash_type"},
    {"GroupNormalization", "group_norm", "num_groups>groups epsilon -stash_type",
     from_onnx::group_normalization},
    {"InstanceNormalization", "instance_norm", "epsilon"},
    {"LpNormalization", "lp_normalize", "axis p"},
    {"LRN", "lrn", "size alpha beta bias"},
    {"Softmax", "softmax", "axis", from_onnx::softmax},
    {"LogSoftmax", "log_softmax", "axis", from_onnx::softmax},
    {"Hardmax", "hardmax", "axis", from_onnx::softmax},
    {"MaxPool", "max_pool",
     "kernel_shape>kernel strides dilations pads ceil_mode -auto_pad -storage_order",
     from_onnx::max_pool},
    {"AveragePool", "avg_pool",
     "kernel_shape>kernel strides dilations pads ceil_mode count_include_pad -auto_pad",
     from_onnx::average_pool},
    {"GlobalAveragePool", "global_avg_pool"},
    {"GlobalMaxPool", "global_max_pool"},
    {"GlobalLpPool", "reduce_l2", "-p", from_onnx::global_lp_pool, 2},

    {"Relu", "relu"},
    {"Sigmoid", "sigmoid"},
    {"Tanh", "tanh"},
    {"Swish", "silu", "alpha"},
    {"HardSwish", "hard_swish"},
    {"Softplus", "softplus"},
    {"Softsign", "softsign"},
    {"Mish", "mish"},
    {"LeakyRelu", "leaky_relu", "alpha"},
    {"Elu", "elu", "alpha"},
    {"Celu", "celu", "alpha"},
    {"ThresholdedRelu", "thresholded_relu", "alpha"},
    {"Selu", "selu", "-alpha -gamma", from_onnx::selu, 6},
    {"HardSigmoid", "hard_sigmoid", "alpha beta"},
    {"Gelu", "gelu", "approximate"},
    {"Shrink", "shrink", "lambd>lambda bias"},
    {"PRelu", "prelu", "", nullptr, 7},
    {"Clip", "clip", "min max"},

    {"Neg", "neg"},
    {"Abs", "abs"},
    {"Sign", "sign"},
    {"Floor", "floor"},
    {"Ceil", "ceil"},
    {"Round", "round"},
    {"Reciprocal", "reciprocal"},
    {"Sqrt", "sqrt"},
    {"Exp", "exp"},
    {"Expm1", "expm1"},
    {"Log", "log"},
    {"Log1p", "log1p"},
    {"Erf", "erf"},
    {"Sin", "sin"},
    {"Cos", "cos"},
    {"Tan", "tan"},
    {"Asin", "asin"},
    {"Acos", "acos"},
    {"Atan", "atan"},
    {"Sinh", "sinh"},
    {"Cosh", "cosh"},
    {"Asinh", "asinh"},
    {"Acosh", "acosh"},
    {"Atanh", "atanh"},
    {"Not", "not"},
    {"IsNaN", "is_nan"},
    {"IsInf", "is_inf", "detect_negative detect_positive"},

    {"Add", "add"},
    {"Sum", "add"},
    {"Mul", "mul"},
    {"Min", "min"},
    {"Max", "max"},
    {"Mean", "mean"},
    {"Sub", "sub"},
    {"Div", "div"},
    {"Pow", "pow"},
    {"Mod", "mod", "fmod"},
    {"Equal", "equal"},
    {"Less", "less"},
    {"LessOrEqual", "less_equal"},
    {"Greater", "greater"},
    {"GreaterOrEqual", "greater_equal"},
    {"And", "and"},
    {"Or", "or"},
    {"Xor", "xor"},
    {"BitwiseNot", "bitwise_not"},
    {"BitwiseAnd", "bitwise_and"},
    {"BitwiseOr", "bitwise_or"},
    {"BitwiseXor", "bitwise_xor"},
    {"BitShift", "shift_left", "-direction", from_onnx::bit_shift},
    {"Where", "where"},
    // round_mode concerns only float8e8m0.
    {"Cast", "cast", "-to -saturate -round_mode", from_onnx::cast, 6},
    {"CastLike", "cast", "-saturate -round_mode", from_onnx::cast_like},

    {"ReduceSum", "reduce_sum", kReduceAttributes, from_onnx::reduce},
    {"ReduceMean", "reduce_mean", kReduceAttributes, from_onnx::reduce},
    {"ReduceMax", "reduce_max", kReduceAttributes, from_onnx::reduce},
    {"ReduceMin", "reduce_min", kReduceAttributes, from_onnx::reduce},
    {"ReduceProd", "reduce_prod", kReduceAttributes, from_onnx::reduce},
    {"ReduceL1", "reduce_l1", kReduceAttributes, from_onnx::reduce},
    {"ReduceL2", "reduce_l2", kReduceAttributes, from_onnx::reduce},
    {"ReduceSumSquare", "reduce_sum_square", kReduceAttributes, from_onnx::reduce},
    {"ReduceLogSum", "reduce_log_sum", kReduceAttributes, from_onnx::reduce},
    {"ReduceLogSumExp", "reduce_log_sum_exp", kReduceAttributes, from_onnx::reduce},
    {"ArgMax", "arg_max", kArgAttributes},
    {"ArgMin", "arg_min", kArgAttributes},
    {"TopK", "top_k", "axis largest sorted k", from_onnx::top_k},
    {"CumSum", "cumsum", "exclusive reverse", from_onnx::cumsum},

    {"Identity", "copy"},
    {"Dropout", "copy", "-ratio -seed", from_onnx::dropout, 7},
    {"Reshape", "reshape", "-allowzero", from_onnx::reshape},
    {"Squeeze", "reshape", "-axes", from_onnx::squeeze},
    {"Unsqueeze", "reshape", "-axes", from_onnx::unsqueeze},
    {"Flatten", "flatten", "axis"},
    {"Transpose", "transpose", "perm"},
    {"Expand", "expand", "", from_onnx::expand},
    {"Tile", "tile", "", from_onnx::tile, 6},
    {"Slice", "slice", "-starts -ends -axes", from_onnx::slice},
    {"Split", "split", "axis -split -num_outputs", from_onnx::split},
    {"Concat", "concat", "axis", nullptr, 4},
    {"Gather", "gather", "axis"},
    {"GatherElements", "gather_elements", "axis"},
    {"GatherND", "gather_nd", "batch_dims"},
    {"Scatter", "scatter_elements", "axis"},
    {"ScatterElements", "scatter_elements", "axis reduction"},
    {"ScatterND", "scatter_nd", "reduction"},
    {"Trilu", "trilu", "upper", from_onnx::trilu},
    {"OneHot", "one_hot", "axis", from_onnx::one_hot},
    {"DepthToSpace", "depth_to_space", "blocksize mode"},
    {"SpaceToDepth", "space_to_depth", "blocksize mode"},
    {"Pad", "pad", "mode value -pads", from_onnx::pad},
    {"Upsample", "resize", "mode -scales", from_onnx::resize, 7},
    {"Resize", "resize",
     "mode coordinate_transformation_mode>coordinates nearest_mode cubic_coeff_a>cubic_a "
     "exclude_outside antialias -axes -keep_aspect_ratio_policy -extrapolation_value",
     from_onnx::resize},

    {"NonZero", "nonzero", "", from_onnx::nonzero},
    {"RandomNormal", "drawn", "-dtype -mean -scale -seed -shape", from_onnx::random_normal},
    {"RandomNormalLike", "drawn", "-dtype -mean -scale -seed", from_onnx::random_normal},
    {"RandomUniform", "drawn", "-dtype -low -high -seed -shape", from_onnx::random_uniform},
    {"RandomUniformLike", "drawn", "-dtype -low -high -seed", from_onnx::random_uniform},
    {"Bernoulli", "drawn", "-dtype -seed", from_onnx::bernoulli},
    {"Multinomial", "drawn", "-dtype -sample_size -seed", from_onnx::multinomial},

    {"Constant", "", "-value -value_int -value_ints -value_float -value_floats"},
    {"If", "", "-then_branch -else_branch"},
    {"ConstantOfShape", "expand", "-value", from_onnx::constant_of_shape},
    {"Shape", "copy", "-start -end", from_onnx::shape},
    {"Size", "copy", "", from_onnx::size},
    {"Range", "copy", "-stash_type", from_onnx::range},
});

// Attributes of which only some values are supported. An empty type stands for every operator.
struct OnnxMode {
  std::string_view type;
  std::string_view attribute;
  std::string_view values;
};

constexpr auto kOnnxModes = std::to_array<OnnxMode>({
    {"", "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"},
    {"", "channels_last", "0"},
    {"", "transBatchA", "0"},
    {"", "transBatchB", "0"},
    {"com.microsoft::MatMulNBits", "bits", "2 4 8"},
    {"com.microsoft::MatMulNBits", "accuracy_level", "0 1 2 3 4"},
    {"com.microsoft::MatMulNBits", "weight_prepacked", "0"},
    {"Attention", "qk_matmul_output_mode", "0 1 2 3"},
    {"BatchNormalization", "spatial", "1"},
    // Sums in 16 bits are less precise than the referee requires.
    {"LayerNormalization", "stash_type", "1 11"},
    {"RMSNormalization", "stash_type", "1 11"},
    {"GroupNormalization", "stash_type", "1 11"},
    {"BitShift", "direction", "LEFT RIGHT"},
    {"Resize", "coordinate_transformation_mode",
     "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
     "tf_crop_and_resize"},
    {"Resize", "keep_aspect_ratio_policy", "stretch not_larger not_smaller"},
});

const OnnxOperator* find_onnx_operator(std::string_view type) {
  const auto* found = std::ranges::find(kOnnxOperators, type, &OnnxOperator::type);
  return found == kOnnxOperators.end() ? nullptr : found;
}

// Our op's name for the attribute: empty if it is not passed on, and nothing if it is unknown.
std::optional<std::string> our_attribute(const OnnxOperator& row, std::string_view name) {
  for (const std::string& word : parts_between(row.attributes, ' ')) {
    if (word.starts_with('-')) {
      if (word.substr(1) == name) return "";
    } else if (const size_t arrow = word.find('>'); word.substr(0, arrow) == name) {
      return arrow == std::string::npos ? word : word.substr(arrow + 1);
    }
  }
  return std::nullopt;
}

std::string mode_text(const Attribute& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return *word;
  if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return text("{}", *real);
  return "a list";
}

bool is_supported_mode(const OnnxNode& node, const std::string& name, const std::string& value) {
  return std::ranges::all_of(kOnnxModes, [&](const OnnxMode& mode) {
    if (mode.attribute != name || !(mode.type.empty() || mode.type == node.type)) return true;
    return value.empty() || std::ranges::count(parts_between(mode.values, ' '), value) > 0;
  });
}

// What is wrong with the number of operands or the outputs after the first, or nothing.
std::string_view unsupported_operands_text(const OnnxNode& node, int64_t opset,
                                           const OnnxTensors& tensors) {
  if (node.type == "Einsum" && node.inputs.size() > 2) return "of more than two operands";
  if (node.outputs.size() < 2 || node.outputs[1].empty()) return "";
  // Earlier opsets leave open what these outputs hold, and runtimes differ.
  if (node.type == "BatchNormalization" &&
      find_attribute<int64_t>(node, "training_mode").value_or(0) == 0) {
    return "that gives statistics without training_mode=1";
  }
  const bool early_mask = node.type == "Dropout" && opset < 12 && tensors.is_used(node.outputs[1]);
  return early_mask ? "whose mask is used before opset 12" : "";
}

}  // namespace

void find_unsupported(const OnnxNode& node, int64_t opset, const OnnxTensors& tensors,
                      UnsupportedKinds& unsupported) {
  const OnnxOperator* row = find_onnx_operator(node.type);
  if (row == nullptr || opset < row->since) {
    ++unsupported[row == nullptr ? node.type : text("{} of opset {}", node.type, opset)];
    return;
  }
  for (const auto& [name, value] : node.attributes) {
    if (!our_attribute(*row, name)) {
      ++unsupported[text("{} with the attribute {}", node.type, name)];
    } else if (!is_supported_mode(node, name, mode_text(value))) {
      ++unsupported[text("{} with {}={}", node.type, name, mode_text(value))];
    }
  }
  if (const std::string_view obstacle = unsupported_operands_text(node, opset, tensors);
      !obstacle.empty()) {
    ++unsupported[text("{} {}", node.type, obstacle)];
  }
  if (const auto to = find_attribute<int64_t>(node, "to"); to && !onnx_dtype(*to)) {
    ++unsupported[onnx_dtype_text(*to)];
  }
}

void translate_node(const OnnxNode& node, int64_t opset, OnnxTensors& tensors) {
  const OnnxOperator& row = *find_onnx_operator(node.type);
  if (row.op.empty()) {
    ArrayPtr value = from_onnx::constant_value(node);
    tensors.define_constant(node.outputs.front(), std::move(value));
    return;
  }
  Translation translation(
      node, opset, tensors,
      {.name = node.name, .op = std::string(row.op), .call = "onnx::" + node.type});
  for (const auto& [name, value] : node.attributes) {
    const std::string ours = our_attribute(row, name).value_or("");
    if (!ours.empty()) translation.set(ours, value);
  }
  if (row.translate != nullptr) row.translate(translation);
  translation.finish();
}

}  // namespace firstdiff
