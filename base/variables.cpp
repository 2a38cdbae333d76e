#include "base/variables.h"

#include <algorithm>
#include <cctype>

#include "base/anonymous.h"
#include "base/text.h"

namespace firstdiff {
namespace {

constexpr std::string_view kNumericalVariables =
    " ATEN_CPU_CAPABILITY CUBLASLT_HEURISTICS_CACHE_CAPACITY CUBLASLT_WORKSPACE_SIZE"
    " CUBLAS_EMULATE_DOUBLE_PRECISION CUBLAS_EMULATE_SINGLE_PRECISION CUBLAS_EMULATION_STRATEGY"
    " CUBLAS_WORKSPACE_CONFIG CUDA_CACHE_DISABLE CUDA_DEVICE_MAX_CONNECTIONS CUDA_DEVICE_ORDER"
    " CUDA_DISABLE_PTX_JIT CUDA_FORCE_PTX_JIT CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING"
    " CUDA_MPS_ACTIVE_THREAD_PERCENTAGE CUDA_VISIBLE_DEVICES CUDNN_CONV_WSCAP_DBG"
    " CUDNN_FORWARD_COMPAT_DISABLE DNNL_DEFAULT_FPMATH_MODE DNNL_MAX_CPU_ISA MKL_CBWR MKL_DYNAMIC"
    " MKL_ENABLE_INSTRUCTIONS MKL_NUM_THREADS NVIDIA_TF32_OVERRIDE NVIDIA_VISIBLE_DEVICES"
    " OMP_NUM_THREADS ONEDNN_DEFAULT_FPMATH_MODE ONEDNN_MAX_CPU_ISA PYTORCH_ALLOC_CONF"
    " PYTORCH_CUDA_ALLOC_CONF PYTORCH_JIT PYTORCH_NO_CUDA_MEMORY_CACHING"
    " PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"
    " TORCH_BLAS_PREFER_CUBLASLT TORCH_CUBLASLT_UNIFIED_WORKSPACE TORCH_CUDNN_SDPA_DEPRIORITIZED"
    " TORCH_CUDNN_SDPA_ENABLED TORCH_CUDNN_SDPA_PREFERRED TORCH_CUDNN_USE_HEURISTIC_MODE_B"
    " TORCH_CUDNN_V8_API_DISABLED TORCH_CUDNN_V8_API_ENABLED TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT"
    " TORCH_LINALG_PREFER_CUSOLVER ";

constexpr std::string_view kSettingWords =
    " all amx any auto avx avx2 avx2_vnni avx2_vnni_2 avx512 avx512_core avx512_core_amx"
    " avx512_core_amx_fp16 avx512_core_bf16 avx512_core_fp16 avx512_core_vnni avx512_e1 avx512_e2"
    " avx512_e3 avx512_e4 backend bf16 compatible cudamallocasync default eager expandable_segments"
    " f16 false fastest_first garbage_collection_threshold lazy max_split_size_mb native no none "
    "off"
    " on pci_bus_id performant roundup_power2_divisions sse41 sse4_2 strict tf32 true void yes ";

bool is_listed(std::string_view list, const std::string& word) {
  return list.find(" " + word + " ") != std::string_view::npos;
}

bool is_setting(std::string value) {
  constexpr size_t kLongestNumber = 10;
  constexpr size_t kLongestValue = 200;
  if (value.size() > kLongestValue) return false;
  value = in_lower_case(std::move(value));
  for (size_t start = 0; start < value.size();) {
    const size_t end = std::min(value.find_first_of(":, ", start), value.size());
    const std::string word = value.substr(start, end - start);
    const bool number = word.size() <= kLongestNumber &&
                        word.find_first_not_of("0123456789.-") == std::string::npos &&
                        std::ranges::count(word, '.') <= 1;
    if (!number && !is_listed(kSettingWords, word)) return false;
    start = end + 1;
  }
  return true;
}

bool is_plain_name(const std::string& name) {
  return std::ranges::all_of(name,
                             [](unsigned char c) {
                               return std::isupper(c) != 0 || std::isdigit(c) != 0 || c == '_';
                             }) &&
         anonymous_file_name(name) == name;
}

}  // namespace

std::map<std::string, std::string> shareable_variables(
    std::map<std::string, std::string> variables) {
  std::erase_if(variables, [](const auto& variable) {
    return !is_listed(kNumericalVariables, variable.first) && !is_plain_name(variable.first);
  });
  for (auto& [name, value] : variables) {
    if (!is_listed(kNumericalVariables, name) || !is_setting(value)) value = kHiddenValue;
  }
  return variables;
}

}  // namespace firstdiff
