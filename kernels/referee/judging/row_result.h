// What each row of the table of explanations found, for `check --explain`.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace firstdiff {

enum class RowOutcome { kDoesNotApply, kNotNeeded, kDoesNotFit, kFits, kFitsUnpermitted };
constexpr auto enum_names(RowOutcome /*tag*/) {
  return std::array{"does not apply", "not needed", "does not fit", "fits",
                    "fits, but is not permitted"};
}

struct RowResult {
  std::string name;
  RowOutcome outcome = RowOutcome::kDoesNotApply;
  std::string reason;
};

using RowResults = std::vector<RowResult>;

}  // namespace firstdiff
