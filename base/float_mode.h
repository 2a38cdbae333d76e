// The thread's floating-point mode: how it rounds, and whether it takes subnormal numbers for zero.
// <cfenv> would not do, because the default environment of glibc 2.17 leaves the latter as it is.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <fpu_control.h>
#endif

namespace firstdiff {

#ifdef __x86_64__
constexpr unsigned kDefaultFloatMode = 0x1F80;
inline unsigned float_mode() { return _mm_getcsr(); }
inline void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#else
constexpr unsigned kDefaultFloatMode = _FPU_DEFAULT;
inline unsigned float_mode() {
  fpu_control_t mode = 0;
  _FPU_GETCW(mode);
  return mode;
}
inline void set_float_mode(unsigned mode) { _FPU_SETCW(mode); }
#endif

}  // namespace firstdiff
