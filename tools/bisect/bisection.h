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

enum class Standing { kUntried, kGood, kBad, kSkipped };
constexpr auto enum_names(Standing /*tag*/) {
  return std::array{"untried", "good", "bad", "skipped"};
}

/// In the order by which stacks are sorted. "CUDA" is known only from a package spec.
constexpr std::array kComponents{"PyTorch", "cuDNN", "cuBLAS", "CUDA"};

using Versions = std::map<std::string, std::string>;  ///< By component.

/// What a replay on one stack showed.
struct StackResult {
  std::string name;
  Versions versions;  ///< Those that really ran, if it did.
  Standing standing = Standing::kUntried;
  Verdict verdict = Verdict::kIncomplete;
  std::string layer;   ///< The first that fails, or else that is not finite.
  std::string tensor;  ///< And its first wrong element, if it has one.
  std::optional<std::vector<int64_t>> index;
  std::string note;     ///< Why it was skipped, crashed, or is bad without a failing layer.
  std::string mixture;  ///< How its libraries do not belong together, if so.
  std::map<std::string, std::string> substituted;  ///< The first layer of each substitution.

  [[nodiscard]] bool fails_like(const StackResult& other) const {
    return layer == other.layer && verdict == other.verdict;
  }
};

/// Two stacks, one good and one bad, with none but skipped ones between them.
struct Turn {
  int64_t older = 0;
  int64_t newer = 0;
};

/// The good stack of a turn, with one component of the bad one.
struct Swap {
  std::string component;
  StackResult result;
};

struct Bisection {
  std::vector<StackResult> stacks;    ///< The oldest first.
  std::vector<std::string> unplaced;  ///< Those that come last, since they have no version.
  std::vector<Turn> turns;            ///< The first is the answer; there may be none.
  std::vector<Swap> swaps;
  std::vector<std::string> culprits;  ///< Each by itself makes the good stack fail in that way.
  int64_t runs = 0;                   ///< Replays of whole stacks, without those that were resumed.
  int64_t resumed = 0;
  Notes notes;

  [[nodiscard]] bool breaks(const Turn& turn) const {
    return stacks.at(turn.newer).standing == Standing::kBad;
  }
  [[nodiscard]] int64_t good_of(const Turn& turn) const {
    return breaks(turn) ? turn.older : turn.newer;
  }
  [[nodiscard]] int64_t bad_of(const Turn& turn) const {
    return breaks(turn) ? turn.newer : turn.older;
  }
};

}  // namespace firstdiff
