// The part of CUPTI's callback interface that names kernels.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff::cuda::cupti {

constexpr int kDriverDomain = 1;

/// cuLaunchKernel, cuLaunchCooperativeKernel and cuLaunchKernelEx, each with its _ptsz form. The
/// runtime's launches pass through these too.
constexpr std::array<uint32_t, 6> kLaunchCalls{307, 442, 477, 478, 652, 653};

/// The start of CUpti_CallbackData.
struct CallbackData {
  int site;
  const char* function_name;
  const void* parameters;
  void* return_value;
  const char* symbol_name;
};

using Callback = void(void* user, int domain, uint32_t call, const void* data);
using Subscribe = int(void** subscriber, Callback* callback, void* user);
using EnableCallback = int(uint32_t enable, void* subscriber, int domain, uint32_t call);

}  // namespace firstdiff::cuda::cupti
