// What is known of how an output may have been computed, before its errors are looked at.
#pragma once

#include <string>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"
#include "kernels/shapes/op.h"

namespace firstdiff {

struct NamedFormat {
  const char* name;
  FloatFormat format;
};

constexpr NamedFormat kTf32{"tf32", tf32_format()};
constexpr NamedFormat kFp16{"fp16", format_of(DType::kFloat16)};
constexpr NamedFormat kBf16{"bf16", format_of(DType::kBFloat16)};

class LayerFacts {
 public:
  LayerFacts(Device& device, const Plan& plan, const Call& call, int output, Method method);

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] int output() const { return output_; }
  [[nodiscard]] Method method() const { return method_; }
  [[nodiscard]] const Permissions& permissions() const { return call_.layer->permissions; }
  [[nodiscard]] const View& result() const { return call_.outputs[output_]; }
  [[nodiscard]] DType operands() const { return call_.inputs.at(0).dtype; }

  [[nodiscard]] bool is_recording() const { return method_ == Method::kUnknown; }
  [[nodiscard]] bool is_product() const { return plan_.kernel->product != nullptr; }
  [[nodiscard]] bool has_half_result() const { return is_half(result().dtype); }
  [[nodiscard]] bool multiplies_float32() const;
  [[nodiscard]] bool has_wide_taps() const;

  /// Whether PyTorch computed it with a kernel that is known to keep few steps in 16 bits, if any.
  [[nodiscard]] bool is_known_not_stepwise() const;

  /// The format to which the layer may round its float32 factors; null if there is none.
  [[nodiscard]] const NamedFormat* permitted_narrowing() const;

  /// Another runtime may keep steps in 16 bits, and so may a library that is permitted to.
  [[nodiscard]] bool may_round_steps() const;

  /// Whether it is a gradient of 16-bit operands. Stock kernels keep the terms or the running sums
  /// of these in that dtype, even for a float32 result.
  [[nodiscard]] bool is_half_gradient() const;

  /// Whether running sums may have the operands' 16 bits.
  [[nodiscard]] bool may_sum_in_half() const;

  /// The 16-bit formats that the layer might have used without being permitted to.
  [[nodiscard]] std::vector<NamedFormat> forbidden_half_formats() const;

  /// The error that rounding the float inputs to `format` brings: none if they fit it exactly.
  [[nodiscard]] double roundoff_in(const FloatFormat& format) const;

  /// The arithmetic that the dtype requires, with the operands taken as exact.
  [[nodiscard]] const Arithmetic& strict() const { return strict_; }

  /// strict(), plus the errors of the permitted narrowing.
  [[nodiscard]] Arithmetic usual() const;

  /// The name of the permitted narrowing, if it would change an operand.
  [[nodiscard]] std::string usual_precision() const;

 private:
  Device& device_;
  const Plan& plan_;
  const Call& call_;
  int output_;
  Method method_;
  Arithmetic strict_;
  mutable std::vector<std::pair<FloatFormat, double>> roundoffs_;  ///< Caches roundoff_in().
};

inline Arithmetic thorough(Arithmetic arithmetic) {
  arithmetic.thorough = true;
  return arithmetic;
}

inline Arithmetic with_roundoff(Arithmetic arithmetic, double roundoff) {
  arithmetic.operand_roundoff = roundoff;
  return arithmetic;
}

/// The arithmetic of a layer that computes in float32, but keeps its operands and results in a
/// narrower format than their dtype.
inline Arithmetic in_narrower_format(const LayerFacts& layer, const FloatFormat& format) {
  Arithmetic narrow = with_roundoff(thorough(layer.strict()), layer.roundoff_in(format));
  narrow.compute = format_of(DType::kFloat32);
  narrow.result = format;
  return narrow;
}

inline Arithmetic with_shortcut(Arithmetic arithmetic, Shortcut shortcut) {
  arithmetic.shortcut = shortcut;
  return arithmetic;
}

}  // namespace firstdiff
