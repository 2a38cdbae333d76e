// Arithmetic whose every bit is fixed by IEEE 754 or by integers, so that a CPU can say what each
// multiprocessor must answer. Also compiled as GPU code.
#pragma once

#include "kernels/core/digest.h"

namespace firstdiff::known {

enum class Unit : int32_t { kInteger, kFloat32, kFloat64, kTensor };

constexpr int kThreads = 256;
constexpr int kSteps = 2048;

/// Every block does the same work, and answers with the sum of its threads' answers.
struct Reply {
  uint64_t answer = 0;
  uint64_t multiprocessor = 0;
};

/// The arguments of the kernel `answer`.
struct Question {
  Unit unit = Unit::kInteger;
  uint64_t seed = 0;
  Reply* replies = nullptr;  ///< One per block, zero at the start.
};

constexpr uint32_t next_state(uint32_t state) { return state * 1664525U + 1013904223U; }

/// Mixes a result into `answer`. It is a bijection of `answer`, so one wrong result always shows.
/// The product spreads errors only to higher bits, and the rotation brings them down again.
constexpr uint64_t fold(uint64_t answer, uint64_t result) {
  return ((answer << 29U | answer >> 35U) ^ result) * kGoldenRatio;
}

inline uint64_t integer_answer(uint64_t answer) {
  auto state = static_cast<uint32_t>(answer);
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t a = next_state(state);
    state = next_state(a);
    const uint32_t shifted = (a >> (state >> 27U)) + (state << (a >> 27U));
    answer = fold(answer, uint64_t{a} * state + (shifted & ~a) + __builtin_popcount(a | state));
  }
  return answer;
}

inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }

/// Operands have a random sign and fraction and a magnitude of 1/4 to 1, so nothing overflows.
template <class Real, class Bits>
uint64_t float_answer(uint64_t answer) {
  constexpr auto kQuarter = __builtin_bit_cast(Bits, Real{0.25});
  constexpr auto kHalf = __builtin_bit_cast(Bits, Real{0.5});
  constexpr Bits kRandom = __builtin_bit_cast(Bits, Real{-0.0}) | (2 * (kHalf - kQuarter) - 1);
  uint64_t state = answer;
  const auto draw = [&] {
    state = state * kGoldenRatio + 1;
    const auto bits = static_cast<Bits>(state ^ state >> 32U);
    return __builtin_bit_cast(Real, static_cast<Bits>(kQuarter + (bits & kRandom)));
  };
  Real x = draw();
  for (int step = 0; step < kSteps; ++step) {
    const Real a = draw();
    const Real b = draw();
    x = fused(x, a, b);
    const Real y = fused(a, b, x) * a + b;
    answer = fold(answer, __builtin_bit_cast(Bits, step % 16 == 0 ? y / a : y));
  }
  return answer;
}

/// Tensor cores multiply 16x16 matrices of small integers, and add each product kRepeats times. The
/// sums stay below 2^24, so they are exact however the hardware rounds.
constexpr int kSide = 16;
constexpr int kProducts = 32;
constexpr int kRepeats = 64;
constexpr int kWarp = 32;

/// One operand fills the 11 bits of a float16, and the other has 3. They take turns.
constexpr int matrix_element(uint64_t seed, int product, int operand, int index) {
  const int limit = (product + operand) % 2 == 0 ? 2047 : 7;
  const uint64_t random = digest_term(seed, (product * 2 + operand) * kSide * kSide + index);
  return static_cast<int>(random % static_cast<uint64_t>(2 * limit + 1)) - limit;
}
static_assert(2047 * 7 * kSide * kRepeats < 1 << 24);

/// Adding zero makes -0 into 0.
inline uint64_t fold_sum(uint64_t answer, float sum) {
  return fold(answer, __builtin_bit_cast(uint32_t, sum + 0.0F));
}

/// What a thread must find: each warp has the whole product, and each of its threads takes a part.
inline uint64_t tensor_answer(uint64_t seed, int thread, uint64_t answer) {
  for (int product = 0; product < kProducts; ++product) {
    for (int index = thread % kWarp; index < kSide * kSide; index += kWarp) {
      int sum = 0;
      for (int k = 0; k < kSide; ++k) {
        sum += matrix_element(seed, product, 0, index / kSide * kSide + k) *
               matrix_element(seed, product, 1, k * kSide + index % kSide);
      }
      answer = fold_sum(answer, static_cast<float>(sum * kRepeats));
    }
  }
  return answer;
}

constexpr uint64_t first_answer(uint64_t seed, int thread) { return digest_term(seed, thread); }

/// What a thread must find, for any unit but kTensor.
inline uint64_t scalar_answer(Unit unit, uint64_t answer) {
  if (unit == Unit::kFloat32) return float_answer<float, uint32_t>(answer);
  return unit == Unit::kFloat64 ? float_answer<double, uint64_t>(answer) : integer_answer(answer);
}

inline uint64_t block_answer(Unit unit, uint64_t seed) {
  uint64_t sum = 0;
  for (int thread = 0; thread < kThreads; ++thread) {
    const uint64_t start = first_answer(seed, thread);
    sum += unit == Unit::kTensor ? tensor_answer(seed, thread, start) : scalar_answer(unit, start);
  }
  return sum;
}

}  // namespace firstdiff::known
