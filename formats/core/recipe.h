// How a generated tensor is made. Also compiled as GPU code.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff {

enum class Distribution : int32_t {
  kConstant,  ///< Every element is `a`.
  kUniform,   ///< Reals in [a, b).
  kNormal,    ///< Mean `a`, standard deviation `b`.
  kIntegers,  ///< Whole numbers in [a, b).
  kRamp,      ///< a + b * (row-major position).
};
constexpr auto enum_names(Distribution /*tag*/) {
  return std::array{"constant", "uniform", "normal", "integers", "ramp"};
}

/// Element i depends only on the recipe and i, and has the same bits on every CPU and GPU. It is
/// computed in float64 and rounded once to the tensor's dtype (kernels/core/generate.h).
struct Recipe {
  Distribution distribution = Distribution::kConstant;
  double a = 0;
  double b = 0;
  uint64_t seed = 0;

  bool operator==(const Recipe&) const = default;
};

}  // namespace firstdiff
