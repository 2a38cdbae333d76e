#include "kernels/cuda/libraries/cublas_api.h"

#include <algorithm>

#include "base/text.h"

namespace firstdiff::cuda {
namespace {

struct CublasStatus {
  int status;
  const char* name;
  Failure failure;
};

// Old versions have no function that names a status.
constexpr std::array<CublasStatus, 8> kCublasStatuses{{
    {1, "CUBLAS_STATUS_NOT_INITIALIZED", Failure::kBrokenStack},
    {3, "CUBLAS_STATUS_ALLOC_FAILED", Failure::kOutOfMemory},
    {7, "CUBLAS_STATUS_INVALID_VALUE", Failure::kUnsupported},
    {8, "CUBLAS_STATUS_ARCH_MISMATCH", Failure::kUnsupported},
    {11, "CUBLAS_STATUS_MAPPING_ERROR", Failure::kFault},
    {13, "CUBLAS_STATUS_EXECUTION_FAILED", Failure::kFault},
    {14, "CUBLAS_STATUS_INTERNAL_ERROR", Failure::kFault},
    {blas::kNotSupported, "CUBLAS_STATUS_NOT_SUPPORTED", Failure::kUnsupported},
}};

CublasStatus look_up_cublas_status(int status) {
  const auto* found = std::ranges::find_if(
      kCublasStatuses, [&](const CublasStatus& row) { return row.status == status; });
  return found != kCublasStatuses.end()
             ? *found
             : CublasStatus{status, "an unknown status", Failure::kFault};
}

void check_cublas(int status, const char* library, const Version& version, const char* call) {
  if (status == 0) return;
  const CublasStatus known = look_up_cublas_status(status);
  fail_call(known.failure, text("{} {}", library, version.dotted()), call,
            text("{} ({})", known.name, status));
}

}  // namespace

Failure classify_cublas_status(int status) { return look_up_cublas_status(status).failure; }

void CublasApi::check(int status, const char* call) const {
  check_cublas(status, "cuBLAS", version_, call);
}

// Only cuBLAS 10.0 does not report this version.
int64_t CublasApi::cuda_version() const {
  return cudart_version_ != nullptr ? static_cast<int64_t>(cudart_version_())
                                    : version_.major * 1000;
}

void CublasLtApi::check(int status, const char* call) const {
  check_cublas(status, "cuBLASLt", version_, call);
}

}  // namespace firstdiff::cuda
