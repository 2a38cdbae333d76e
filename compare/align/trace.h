// Walking two recordings side by side, to find where rounding no longer explains their difference.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "compare/align/blame.h"
#include "compare/align/results.h"

namespace firstdiff::align {

struct Trace {
  std::optional<Explanation> explanation;
  std::vector<SourceDifference> sources;  ///< All that are known to differ, in the order of use.
  std::optional<ChangedDecision> decision;
  std::map<int64_t, std::string> uncompared;  ///< Rows whose effect is not known, with the reason.
  /// By row: its outputs went into values that agree with the other side's.
  std::vector<bool> vouched_for;
  /// Pairs that look alike, but are different steps of two forms of one module.
  std::set<int64_t> mismatched;
  std::vector<ResultPair> results;
  Notes notes;
};

struct TraceHooks {
  std::function<bool(int64_t row)> has_fault;  ///< Whether the referee objects to either side.
  std::function<void(int64_t row)> enter;
};

Trace trace(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks);

}  // namespace firstdiff::align
