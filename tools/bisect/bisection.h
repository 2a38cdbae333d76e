// The result of `bisect`, as plain data.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/core/findings.h"
#include "formats/core/note.h"

namespace firstdiff {

enum class StackStatus { kUntried, kGood, kBad, kSkipped };
constexpr auto enum_names(StackStatus /*tag*/) {
  return std::array{"untried", "good", "bad", "skipped"};
}

/// In the order by which stacks are sorted. "CUDA" is known only from a package spec.
constexpr std::array kComponents{"PyTorch", "cuDNN", "cuBLAS", "CUDA"};

using Versions = std::map<std::string, std::string>;  ///< By component.

/// What a replay on one stack showed.
struct StackResult {
  std::string name;
  Versions versions;  ///< The versions that really ran, once it has run.
  StackStatus status = StackStatus::kUntried;
  Verdict verdict = Verdict::kIncomplete;
  std::string layer;   ///< The first layer that fails, or else is not finite.
  std::string tensor;  ///< With `index`, the layer's first wrong element.
  std::optional<std::vector<int64_t>> index;
  std::string note;     ///< Why it was skipped, crashed, or is bad without a failing layer.
  std::string mixture;  ///< How its libraries do not belong together, if so.
  std::map<std::string, std::string> substituted;  ///< The first layer of each substitution.

  [[nodiscard]] bool fails_like(const StackResult& other) const {
    return layer == other.layer && verdict == other.verdict;
  }
};

/// A good and a bad stack, in either order, with only skipped stacks between them.
struct Transition {
  int64_t older = 0;
  int64_t newer = 0;
};

/// The good stack of a transition, with one component taken from the bad stack.
struct Swap {
  std::string component;
  StackResult result;
};

struct Bisection {
  std::vector<StackResult> stacks;      ///< The oldest first.
  std::vector<std::string> unplaced;    ///< Stacks without a version, which come last.
  std::vector<Transition> transitions;  ///< The first is the answer; there may be none.
  std::vector<Swap> swaps;
  std::vector<std::string> culprits;  ///< The components that each cause the fault alone.
  int64_t runs = 0;                   ///< Replays of whole stacks, except resumed ones.
  int64_t resumed = 0;
  Notes notes;

  [[nodiscard]] bool is_regression(const Transition& transition) const {
    return stacks.at(transition.newer).status == StackStatus::kBad;
  }
  [[nodiscard]] int64_t good_of(const Transition& transition) const {
    return is_regression(transition) ? transition.older : transition.newer;
  }
  [[nodiscard]] int64_t bad_of(const Transition& transition) const {
    return is_regression(transition) ? transition.newer : transition.older;
  }
};

}  // namespace firstdiff
