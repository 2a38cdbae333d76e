// Compiles only if what firstdiff declares of CUPTI matches NVIDIA's headers.
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#include <cstddef>

#include "kernels/cuda/driver/cupti_api.h"

namespace firstdiff::cuda::cupti {

static_assert(kDriverDomain == CUPTI_CB_DOMAIN_DRIVER_API);
static_assert(kLaunchCalls ==
              std::array<uint32_t, 6>{CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
                                      CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
                                      CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
                                      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                                      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz});
static_assert(offsetof(CallbackData, symbol_name) == offsetof(CUpti_CallbackData, symbolName));
static_assert(sizeof(CUpti_CallbackDomain) == sizeof(int));
static_assert(sizeof(CUpti_CallbackId) == sizeof(uint32_t));

}  // namespace firstdiff::cuda::cupti
