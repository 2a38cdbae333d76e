// A CUPTI that takes one subscriber, and reports the launches that a test makes up.
#include <set>

#include "kernels/cuda/driver/cupti_api.h"
#include "tests/standins/export.h"

namespace {

namespace cupti = firstdiff::cuda::cupti;

constexpr int kInvalidParameter = 1;
constexpr int kMultipleSubscribers = 39;

cupti::Callback* subscribed = nullptr;
std::set<uint32_t> enabled;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
STANDIN_EXPORT int cuptiSubscribe(void** subscriber, cupti::Callback* callback, void* /*user*/) {
  if (subscribed != nullptr) return kMultipleSubscribers;
  subscribed = callback;
  *subscriber = &enabled;
  return 0;
}

STANDIN_EXPORT int cuptiUnsubscribe(void* subscriber) {
  if (subscriber != &enabled) return kInvalidParameter;
  subscribed = nullptr;
  enabled.clear();
  return 0;
}

STANDIN_EXPORT int cuptiEnableCallback(uint32_t on, void* subscriber, int domain, uint32_t call) {
  if (subscriber != &enabled || domain != cupti::kDriverDomain) return kInvalidParameter;
  if (on != 0) enabled.insert(call);
  if (on == 0) enabled.erase(call);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

/// Whether the subscriber was called.
STANDIN_EXPORT int standin_launch(uint32_t call, const char* symbol) {
  if (!enabled.contains(call)) return 0;
  for (const int site : {0, 1}) {
    const cupti::CallbackData data{.site = site, .symbol_name = symbol};
    subscribed(nullptr, cupti::kDriverDomain, call, &data);
  }
  return 1;
}
