// The ways in which a layer may have been computed, in the order that the referee tries them.
#pragma once

#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/device.h"
#include "kernels/op.h"

namespace firstdiff {

/// What must hold, besides its bounds, for a hypothesis to explain errors (residue.h).
enum class Fit {
  kTight,
  kEmulated,   ///< A running sum in that arithmetic gives most elements bit for bit.
  kNoiseLike,  ///< They follow neither the right values nor the bias.
  /// That, and the whole output has errors of about that size. Another algorithm changes every
  /// element; a few bad ones among accurate ones are a fault.
  kGeneral,
};

/// Follows the name of a format that one factor or a part of each sum had, or that products were
/// split into.
constexpr const char* kOrTheLike = " or the like";

struct NamedFormat {
  const char* name;
  FloatFormat format;
};

struct Hypothesis {
  Arithmetic arithmetic;
  std::string precision;  ///< The lower precision that it stands for, if any.
  std::string note;       ///< For the report, if this is what explains the errors.
  Fit fit = Fit::kTight;
  /// For kGeneral: honest errors have their upper quartile this many octaves below the bound.
  int headroom = 0;
  bool has_corners = false;  ///< Its errors vary by orders of magnitude across a tile.
};

class Hypotheses {
 public:
  Hypotheses(Device& device, const Plan& plan, const Call& call, int output, Method method);

  /// What the layer was allowed to do. The first explains nearly every healthy result.
  [[nodiscard]] std::vector<Hypothesis> allowed() const;

  /// Lower precisions than were allowed.
  [[nodiscard]] std::vector<Hypothesis> forbidden() const;

  /// The first allowed one with operands that are not narrowed.
  [[nodiscard]] const Arithmetic& strict() const { return strict_; }

 private:
  /// The error that rounding the float inputs to `format` brings: none if they fit it exactly.
  [[nodiscard]] double roundoff_in(const FloatFormat& format) const;
  void add_emulations(std::vector<Hypothesis>& to, const NamedFormat& narrow) const;
  void add_transforms(std::vector<Hypothesis>& to, const Hypothesis& usual,
                      bool tensor_cores) const;
  void add_half_steps(std::vector<Hypothesis>& to, const Arithmetic& thorough) const;
  void add_half_formats(std::vector<Hypothesis>& to, const Arithmetic& usual) const;

  Device& device_;
  const Plan& plan_;
  const Call& call_;
  Method method_;
  DType result_;
  DType operands_;
  bool product_;
  /// What the layer may round its float32 factors to, if it has such.
  bool tf32_;
  bool bf16_;
  /// Another runtime may keep steps in 16 bits, or hand the next layer more bits than it recorded.
  bool rounds_steps_;
  /// A gradient from 16-bit operands. Stock kernels keep the terms or the running sums of these in
  /// that dtype, even for a float32 result.
  bool half_gradient_;
  bool half_sums_;  ///< Running sums may have the operands' 16 bits.
  Arithmetic strict_;
};

}  // namespace firstdiff
