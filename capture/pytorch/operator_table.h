// Reads python/firstdiff/calls/operators.tsv, whose header explains it.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace firstdiff::pytorch {

/// How a call is judged if it is not translated into one of firstdiff's ops.
enum class Judging { kNone, kIdle, kExact, kFormula, kProperty, kAdjoint, kRandom, kFramework };
constexpr auto enum_names(Judging /*tag*/) {
  return std::array{"none",     "idle",    "exact",  "formula",
                    "property", "adjoint", "random", "framework"};
}

struct OperatorRow {
  Judging judging = Judging::kNone;
  bool replayable = false;
};

/// For a call such as "aten::add_.Tensor", which need not have a row.
OperatorRow operator_row(std::string_view call);

/// What follows "judged" in a report.
std::string judging_text(Judging judging);

}  // namespace firstdiff::pytorch
