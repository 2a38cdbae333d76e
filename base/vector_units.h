// One loop, compiled for several widths of vector instructions and chosen at run time.
#pragma once

namespace firstdiff {

/// Every processor has the basic ones: SSE2 on x86-64, and NEON on aarch64.
enum class VectorUnits { kBasic, kAvx2, kAvx512 };

#ifdef __x86_64__

/// The widest instructions that this processor and the operating system support.
inline VectorUnits best_vector_units() {
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    return VectorUnits::kAvx512;
  return __builtin_cpu_supports("avx2") ? VectorUnits::kAvx2 : VectorUnits::kBasic;
}

template <class Body>
[[gnu::flatten, gnu::target("avx512bw,avx512dq,avx512vl")]] auto with_avx512(const Body& body) {
  return body();
}

template <class Body>
[[gnu::flatten, gnu::target("avx2")]] auto with_avx2(const Body& body) {
  return body();
}

/// Returns body(). The compiler neither reorders nor fuses arithmetic, so each width gives the same
/// bits. At -O2 it vectorises only loops of a fixed count.
template <class Body>
auto vectorised(const Body& body, VectorUnits units = best_vector_units()) {
  if (units == VectorUnits::kAvx512) return with_avx512(body);
  return units == VectorUnits::kAvx2 ? with_avx2(body) : body();
}

#else

inline VectorUnits best_vector_units() { return VectorUnits::kBasic; }

template <class Body>
auto vectorised(const Body& body, VectorUnits /*units*/ = best_vector_units()) {
  return body();
}

#endif

}  // namespace firstdiff
