#include "tools/pack/switches.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "kernels/core/backend.h"
#include "tools/pack/python_text.h"

namespace firstdiff {
namespace {

using Json = nlohmann::json;

struct Switch {
  std::string_view name;
  std::string_view statement;  ///< With @ for the value. Empty if the script needs none.
  std::optional<bool> usual;   ///< The default, which format version 1 also records.
};

constexpr auto kSwitches = std::to_array<Switch>({
    {"default_dtype", "torch.set_default_dtype(getattr(torch, @))"},
    {"flush_denormal", "torch.set_flush_denormal(@)"},
    {"threads", "torch.set_num_threads(min(@, 256))"},
    {"grad", ""},
    {"deterministic", "torch.use_deterministic_algorithms(@, warn_only=True)", false},
    {"fill_uninitialized", "torch._C._set_deterministic_fill_uninitialized_memory(@)"},
    {"matmul_fp32", "torch.backends.cuda.matmul.fp32_precision = @"},
    {"conv_fp32", ""},
    {"rnn_fp32", ""},
    {"matmul_tf32", ""},
    {"cudnn_tf32", ""},
    {"fp16_reduction", "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = @",
     true},
    {"bf16_reduction", "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = @",
     true},
    {"fp16_split_k",
     "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False, @"},
    {"bf16_split_k",
     "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False, @"},
    {"fp16_accumulation", "torch.backends.cuda.matmul.allow_fp16_accumulation = @", false},
    {"blas_library", "torch.backends.cuda.preferred_blas_library(@)"},
    {"linalg_library", "torch.backends.cuda.preferred_linalg_library(@)"},
    {"lt_grouped_gemm", "torch.backends.cuda.matmul.prefer_cublaslt_grouped_gemm = @"},
    {"sm_carveout", "torch._C._set_sm_carveout_experimental(@)"},
    {"cudnn", "torch.backends.cudnn.enabled = @", true},
    {"cudnn_benchmark", "torch.backends.cudnn.benchmark = @", false},
    {"cudnn_benchmark_limit", "torch.backends.cudnn.benchmark_limit = @"},
    {"cudnn_deterministic", "torch.backends.cudnn.deterministic = @", false},
    {"cudnn_depthwise", "torch.backends.cudnn.depthwise_kernel = @"},
    {"mkldnn", "torch.backends.mkldnn.enabled = @", true},
    {"mkldnn_deterministic", "torch.backends.mkldnn.deterministic = @"},
    {"mkldnn_matmul_fp32", "torch.backends.mkldnn.matmul.fp32_precision = @"},
    {"mkldnn_conv_fp32", "torch.backends.mkldnn.conv.fp32_precision = @"},
    {"mkldnn_rnn_fp32", "torch.backends.mkldnn.rnn.fp32_precision = @"},
    {"cpu_fp16_accumulation", "torch._C._set_cpu_allow_fp16_reduced_precision_reduction(@)"},
    {"nnpack", "torch.backends.nnpack.set_flags(@)"},
    {"native_aot", "torch._C._set_native_aot_enabled(@)"},
    {"native_aot_masked", "torch._C._set_native_aot_unconditional_masked(@)"},
    {"flash_attention", "torch.backends.cuda.enable_flash_sdp(@)", true},
    {"efficient_attention", "torch.backends.cuda.enable_mem_efficient_sdp(@)", true},
    {"cudnn_attention", "torch.backends.cuda.enable_cudnn_sdp(@)", true},
    {"math_attention", "torch.backends.cuda.enable_math_sdp(@)", true},
    {"math_attention_in_16_bits", "torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(@)"},
    {"attention_order", "torch._C._set_sdp_priority_order(@ + [4])"},
    {"flash_attention_3", "torch.nn.attention.activate_flash_attention_impl('FA3')"},
    {"flash_attention_4", "torch.nn.attention.activate_flash_attention_impl('FA4')"},
});

std::string literal(const Json& value) {
  if (value.is_boolean()) return python_bool(value.get<bool>());
  if (value.is_string()) return python_string(value.get<std::string>());
  return value.is_array() ? index_text(value.get<Shape>()) : text("{}", value.get<int64_t>());
}

/// Whether the line would do nothing for this layer, or permit what the layer does not.
bool is_left_out(std::string_view name, const Json& value, const Layer& layer) {
  if (name.find("attention") != std::string::npos)
    return layer.call.find("attention") == std::string::npos &&
           !layer.call.starts_with("region::") &&
           layer.call.find("transformer") == std::string::npos;
  if (name == "matmul_fp32") return value != "bfx9";
  if (!name.starts_with("mkldnn_") || !name.ends_with("_fp32")) return false;
  const Permissions& permitted = layer.permissions;
  return layer.framework.value().on_gpu || !(value == "bf16" ? permitted.bf16 : permitted.tf32);
}

}  // namespace

std::vector<std::string> switch_statements(const Json& settings, const Layer& layer) {
  std::vector<std::string> statements;
  for (const auto& [name, value] : settings.items()) {
    const auto* row = std::ranges::find(kSwitches, name, &Switch::name);
    if (row == kSwitches.end()) fail<Unsupported>("it ran with a switch that is not known");
    if (row->statement.empty() || (row->usual && value == *row->usual) ||
        is_left_out(row->name, value, layer))
      continue;
    std::string& statement = statements.emplace_back(row->statement);
    if (const size_t at = statement.find('@'); at != std::string::npos)
      statement.replace(at, 1, literal(value));
  }
  return statements;
}

}  // namespace firstdiff
