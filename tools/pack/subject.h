// The layer that a zip is about.
#pragma once

#include <optional>

#include "compare/result/report.h"

namespace firstdiff {

struct Subject {
  enum class Kind { kNamed, kFault, kNonfinite, kError, kDifference, kLargestError };

  int64_t layer = 0;
  Kind kind = Kind::kNamed;

  /// Whether the zip is there to show it. Otherwise it is only an example from a healthy run.
  [[nodiscard]] bool is_suspect() const { return kind < Kind::kDifference; }
};

/// The first layer that fails, or else that makes a NaN, or else the last that raised an error. In
/// a run that passes, it is the first whose bits differ, or else the one with the largest error.
/// Empty if the run is incomplete and has none of the first three.
std::optional<Subject> subject_of(const Report& report);

/// "the first that fails".
const char* subject_words(Subject::Kind kind);

/// Whether PyTorch raised an error in this call, as opposed to crashing.
bool has_raised(const LayerRecord& record);

}  // namespace firstdiff
