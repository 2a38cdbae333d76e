// Float64 functions under one name on the host (libm) and on a GPU (libdevice).
#pragma once

#include "formats/core/element.h"

namespace firstdiff::math {

#ifdef __CUDA_ARCH__
#define FIRSTDIFF_MATH(name) __nv_##name
extern "C" {
double __nv_exp(double), __nv_expm1(double), __nv_log(double), __nv_log1p(double);
double __nv_tanh(double), __nv_erf(double), __nv_erfc(double), __nv_sin(double), __nv_cos(double);
double __nv_pow(double, double), __nv_fmod(double, double);
}
#else
#define FIRSTDIFF_MATH(name) __builtin_##name
#endif

inline double exp(double x) { return FIRSTDIFF_MATH(exp)(x); }
inline double expm1(double x) { return FIRSTDIFF_MATH(expm1)(x); }
inline double log(double x) { return FIRSTDIFF_MATH(log)(x); }
inline double log1p(double x) { return FIRSTDIFF_MATH(log1p)(x); }
inline double tanh(double x) { return FIRSTDIFF_MATH(tanh)(x); }
inline double erf(double x) { return FIRSTDIFF_MATH(erf)(x); }
inline double erfc(double x) { return FIRSTDIFF_MATH(erfc)(x); }
inline double sin(double x) { return FIRSTDIFF_MATH(sin)(x); }
inline double cos(double x) { return FIRSTDIFF_MATH(cos)(x); }
inline double pow(double x, double y) { return FIRSTDIFF_MATH(pow)(x, y); }
inline double fmod(double x, double y) { return FIRSTDIFF_MATH(fmod)(x, y); }

#undef FIRSTDIFF_MATH

inline double sqrt(double x) { return __builtin_sqrt(x); }
inline double floor(double x) { return __builtin_floor(x); }
inline double ceil(double x) { return __builtin_ceil(x); }
inline double trunc(double x) { return __builtin_trunc(x); }
/// To the nearest whole number, ties to even.
inline double nearest(double x) { return __builtin_rint(x); }

/// These return `a` if `b` is NaN.
template <class T>
constexpr T max(T a, T b) {
  return b > a ? b : a;
}
template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

constexpr double square(double x) { return x * x; }

/// It needs a >= 0 and b > 0.
constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace firstdiff::math
