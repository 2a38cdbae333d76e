#include "kernels/cpu/host_difference.h"

#include <cstring>

namespace firstdiff {
namespace {

constexpr int kRunLength = 512;
constexpr int kSumLanes = 8;

/// The float32 bits of consecutive elements.
using WideRun = std::array<uint32_t, kRunLength>;

bool widens(const Operand& operand) {
  return operand.dense && (operand.dtype == DType::kFloat32 || is_half(operand.dtype));
}

uint32_t widened_float16(uint32_t bits) {
  const uint32_t size = bits & 0x7FFFU;
  const auto subnormal =
      __builtin_bit_cast(uint32_t, static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
  const uint32_t normal = (size << 13U) + (size >= 0x7C00U ? 224U << 23U : 112U << 23U);
  const uint32_t is_subnormal = size < 0x400U ? ~0U : 0U;
  return (bits & 0x8000U) << 16U | (subnormal & is_subnormal) | (normal & ~is_subnormal);
}

void widen(const Operand& from, int64_t start, WideRun& to) {
  if (from.dtype == DType::kFloat32) {
    std::memcpy(to.data(), static_cast<const uint32_t*>(from.data) + start, sizeof to);
    return;
  }
  const uint16_t* bits = static_cast<const uint16_t*>(from.data) + start;
  if (from.dtype == DType::kBFloat16) {
    for (int i = 0; i < kRunLength; ++i) to[i] = uint32_t{bits[i]} << 16U;
  } else {
    for (int i = 0; i < kRunLength; ++i) to[i] = widened_float16(bits[i]);
  }
}

/// Adds a run and returns true, unless the run must be compared element by element: it holds the
/// first difference, perhaps the largest, or a value that is not finite.
bool add_run(Difference& total, const WideRun& a, const WideRun& b, bool same_dtype) {
  // Across dtypes, the two zeros are equal.
  const uint32_t telling = same_dtype ? ~0U : ~0U >> 1U;
  uint32_t differing = 0;
  for (int i = 0; i < kRunLength; ++i)
    differing +=
        static_cast<uint32_t>(a[i] != b[i]) & static_cast<uint32_t>(((a[i] | b[i]) & telling) != 0);
  std::array<double, kRunLength> x;
  std::array<double, kRunLength> y;
  for (int i = 0; i < kRunLength; ++i) {
    x[i] = __builtin_bit_cast(float, a[i]);
    y[i] = __builtin_bit_cast(float, b[i]);
  }
  std::array<double, kSumLanes> squared_a{};
  std::array<double, kSumLanes> squared_b{};
  std::array<double, kSumLanes> squared_gap{};
  std::array<double, kSumLanes> largest{};
  for (int start = 0; start < kRunLength; start += kSumLanes) {
    for (int lane = 0; lane < kSumLanes; ++lane) {
      const double gap = x[start + lane] - y[start + lane];
      squared_a[lane] += math::square(x[start + lane]);
      squared_b[lane] += math::square(y[start + lane]);
      squared_gap[lane] += gap * gap;
      largest[lane] = math::max(largest[lane], magnitude(gap));
    }
  }
  Difference run{.differing = differing};
  double gap = 0;
  for (int lane = 0; lane < kSumLanes; ++lane) {
    run.squared_a += squared_a[lane];
    run.squared_b += squared_b[lane];
    run.squared_difference += squared_gap[lane];
    gap = math::max(gap, largest[lane]);
  }
  if (!is_finite(run.squared_a + run.squared_b)) return false;
  if (differing > 0 &&
      (total.largest == 0 || rank_of(gap, 0) >> kPositionBits > total.largest >> kPositionBits))
    return false;
  total.merge(run);
  return true;
}

}  // namespace

Difference host_difference(const Operand& a, const Operand& b, int64_t begin, int64_t end,
                           VectorUnits units) {
  Difference total;
  const bool both_widen = widens(a) && widens(b);
  for (int64_t start = begin; start < end; start += kRunLength) {
    const auto add_at_once = [&] {
      WideRun first;
      WideRun second;
      widen(a, start, first);
      widen(b, start, second);
      return add_run(total, first, second, a.dtype == b.dtype);
    };
    const int64_t stop = math::min(start + kRunLength, end);
    if (both_widen && stop - start == kRunLength && vectorised(add_at_once, units)) continue;
    for (int64_t position = start; position < stop; ++position) total.add(a, b, position);
  }
  return total;
}

}  // namespace firstdiff
