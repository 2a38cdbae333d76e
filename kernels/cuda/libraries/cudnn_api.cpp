#include "kernels/cuda/libraries/cudnn_api.h"

#include "base/text.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/libraries/inexpressible.h"

namespace firstdiff::cuda {

Failure classify_cudnn_status(int status, int major_version) {
  if (major_version < 9) {
    switch (status) {
      case 2: return Failure::kOutOfMemory;   // ALLOC_FAILED
      case 1:                                 // NOT_INITIALIZED
      case 14: return Failure::kBrokenStack;  // VERSION_MISMATCH
      case 3:                                 // BAD_PARAM
      case 5:                                 // INVALID_VALUE
      case 6:                                 // ARCH_MISMATCH
      case 9:                                 // NOT_SUPPORTED
      case 11: return Failure::kUnsupported;  // RUNTIME_PREREQUISITE_MISSING
      default: return Failure::kFault;
    }
  }
  switch (status) {
    case 4003:                                // INTERNAL_ERROR_HOST_ALLOCATION_FAILED
    case 4004: return Failure::kOutOfMemory;  // INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    case 1001:                                // NOT_INITIALIZED
    case 1002:                                // SUBLIBRARY_VERSION_MISMATCH
    case 1008: return Failure::kBrokenStack;  // SUBLIBRARY_LOADING_FAILED
    default:                                  // The 2000s are BAD_PARAM, the 3000s NOT_SUPPORTED.
      return status >= 2000 && status < 4000 ? Failure::kUnsupported : Failure::kFault;
  }
}

CudnnApi::CudnnApi(SharedLibrary library) : Api(std::move(library)) {
  if (version_.major < 8) return;
  graph_ = {{this, "cudnnBackendCreateDescriptor"}, {this, "cudnnBackendDestroyDescriptor"},
            {this, "cudnnBackendSetAttribute"},     {this, "cudnnBackendGetAttribute"},
            {this, "cudnnBackendFinalize"},         {this, "cudnnBackendExecute"}};
}

const CudnnApi::GraphCalls& CudnnApi::graph() const {
  if (!graph_)
    fail<Unsupported>("cuDNN {} has no graph API, which came with 8.0", version_.dotted());
  return *graph_;
}

void CudnnApi::check(int status, const char* call) const {
  if (status == 0) return;
  std::string words = error_string_ != nullptr ? error_string_(status) : text("status {}", status);
  std::array<char, 256> detail{};
  if (last_error_ != nullptr) last_error_(detail.data(), detail.size() - 1);
  if (detail[0] != '\0') words += text(" ({})", printable(detail.data()));
  // A kernel that was not built for this GPU gives the same status as one that failed.
  const bool lacks_kernel = words.find("no kernel image") != std::string::npos ||
                            words.find("NO_BINARY_FOR_GPU") != std::string::npos;
  fail_call(lacks_kernel ? Failure::kUnsupported : classify_cudnn_status(status, version_.major),
            "cuDNN " + version_.dotted(), call, words);
}

int64_t CudnnApi::cuda_version() const {
  return cudart_version_ != nullptr ? static_cast<int64_t>(cudart_version_()) : 0;
}

int cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return dnn::kDouble;
    case DType::kFloat32: return dnn::kFloat;
    case DType::kFloat16: return dnn::kHalf;
    case DType::kBFloat16: return dnn::kBFloat16;
    default: fail<Inexpressible>("integers");
  }
}

}  // namespace firstdiff::cuda
