// The values of a recipe. Bundles store recipes in place of values, so this can never change, and
// it uses only operations that IEEE 754 defines to the bit. Also compiled as GPU code.
#pragma once

#include "formats/core/recipe.h"
#include "kernels/core/digest.h"
#include "kernels/core/math.h"

namespace firstdiff {

/// A number in [0, 1) with 53 random bits.
inline double random_fraction(uint64_t seed, uint64_t counter) {
  return static_cast<double>(mix(mix(seed) + (counter + 1) * kGoldenRatio) >> 11U) * 0x1p-53;
}

/// log(x) for x in (0, 1], from the series of 2 atanh((m - 1) / (m + 1)).
inline double portable_log(double x) {
  const int exponent = exponent_of(x * 1.4142135623730951);
  const double mantissa = x * power_of_two(-exponent);
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma GCC unroll 16
  for (int odd = 21; odd >= 1; odd -= 2) series = series * (ratio * ratio) + 1.0 / odd;
  return exponent * 0.6931471805599453 + 2 * ratio * series;
}

/// sin(x) for |x| <= pi / 2, from its Taylor series.
inline double portable_sin(double x) {
  double series = 1;
#pragma GCC unroll 16
  for (int n = 20; n >= 2; n -= 2) series = 1 - series * (x * x) * (1.0 / (n * (n + 1)));
  return x * series;
}

inline double generated_value(const Recipe& recipe, int64_t position) {
  const uint64_t counter = 2 * static_cast<uint64_t>(position);
  const double fraction = random_fraction(recipe.seed, counter);
  switch (recipe.distribution) {
    case Distribution::kUniform: return recipe.a + (recipe.b - recipe.a) * fraction;
    case Distribution::kIntegers: return recipe.a + math::floor((recipe.b - recipe.a) * fraction);
    case Distribution::kRamp: return recipe.a + recipe.b * static_cast<double>(position);
    case Distribution::kNormal: {  // Box-Muller.
      const double angle = (random_fraction(recipe.seed, counter + 1) - 0.5) * 3.141592653589793;
      const double radius = math::sqrt(-2 * portable_log(1 - fraction));
      return recipe.a + recipe.b * (radius * portable_sin(angle));
    }
    default: return recipe.a;
  }
}

}  // namespace firstdiff
