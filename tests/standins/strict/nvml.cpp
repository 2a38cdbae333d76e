// An NVML for the stand-in driver's cards. It has no function that changes a setting, and none for
// retired pages or NVLink.
#include "tests/standins/strict/cards.h"

namespace standin {
namespace {

constexpr int kNvmlInvalidArgument = 2;

int card_of(const char* handle) { return static_cast<int>(std::strtol(handle + 5, nullptr, 10)); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int nvmlInit_v2() { return 0; }

STANDIN_EXPORT int nvmlSystemGetDriverVersion(char* release, unsigned size) {
  std::snprintf(release, size, "546.80");
  return 0;
}

STANDIN_EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char* address, const char** handle) {
  STANDIN_REQUIRE(std::strlen(address) == 12, kNvmlInvalidArgument);
  *handle = address;
  return 0;
}

STANDIN_EXPORT int nvmlDeviceGetTotalEccErrors(const char* handle, int uncorrected, int aggregate,
                                               uint64_t* count) {
  STANDIN_REQUIRE((uncorrected | aggregate) <= 1, kNvmlInvalidArgument);
  *count = 0;
  if (uncorrected == 1 && has_defect(card_of(handle), "ecc")) *count = 1;
  if (uncorrected == 0 && has_defect(card_of(handle), "worn")) *count = 40;
  return 0;
}

STANDIN_EXPORT int nvmlDeviceGetCurrPcieLinkWidth(const char* handle, unsigned* width) {
  *width = has_defect(card_of(handle), "worn") ? 4 : 16;
  return 0;
}
STANDIN_EXPORT int nvmlDeviceGetMaxPcieLinkWidth(const char* /*handle*/, unsigned* width) {
  *width = 16;
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
