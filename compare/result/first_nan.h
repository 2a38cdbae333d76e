// Where a run's NaNs began, and whether a kernel or the mathematics is the cause.
#pragma once

#include <array>
#include <optional>

#include "compare/result/report.h"

namespace firstdiff {

enum class NanCause {
  kKernel,       ///< The referee objects to the layer.
  kMathematics,  ///< The layer is right.
  kInput,        ///< The layer spread a NaN that no recorded layer had made.
  kUnknown,      ///< The layer was not judged.
};
constexpr auto enum_names(NanCause /*tag*/) {
  return std::array{"kernel", "mathematics", "input", "unknown"};
}

struct FirstNan {
  const LayerReport* layer = nullptr;
  const NewNonfinite* found = nullptr;
  Side side = Side::kCapture;
  NanCause cause = NanCause::kUnknown;
};

/// The first NaN, or the infinity of the same step from which it came. Without a NaN it is the
/// first infinity. Unless the layer is wrong, a value does not count if a gradient scaler
/// provoked it, or if the program soon removes it.
std::optional<FirstNan> first_nan(const Report& report);

}  // namespace firstdiff
