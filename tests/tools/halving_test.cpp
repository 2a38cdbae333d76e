#include "tools/bisect/halving.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace firstdiff {
namespace {

constexpr int64_t kStackCount = 16;

/// Searches `truth`, and gives the number of tries.
int64_t halve(const std::vector<StackStatus>& truth, std::vector<StackStatus>& known) {
  known.assign(truth.size(), StackStatus::kUntried);
  int64_t tries = 0;
  for (; const std::optional<int64_t> next = next_to_try(known); ++tries)
    known.at(*next) = truth.at(*next);
  return tries;
}

void expect_found_in_eight(const std::vector<StackStatus>& truth) {
  std::vector<StackStatus> known;
  EXPECT_LE(halve(truth, known), 8);
  const auto first_bad = std::find(truth.begin(), truth.end(), StackStatus::kBad);
  const auto last_good = std::find(truth.rbegin(), truth.rend(), StackStatus::kGood);
  const std::vector<Transition> transitions = transitions_among(known);
  if (first_bad == truth.end() || last_good == truth.rend()) {
    EXPECT_TRUE(transitions.empty());
    return;
  }
  ASSERT_EQ(transitions.size(), 1);
  EXPECT_EQ(transitions[0].older, truth.rend() - last_good - 1);
  EXPECT_EQ(transitions[0].newer, first_bad - truth.begin());
}

TEST(Halving, SixteenStacksTakeEightRunsWhereverTwoAreUnusable) {
  for (int64_t first_bad = 0; first_bad <= kStackCount; ++first_bad) {
    for (int64_t a = 0; a < kStackCount; ++a) {
      for (int64_t b = 0; b < a; ++b) {
        SCOPED_TRACE(::testing::Message() << first_bad << " without " << a << " and " << b);
        std::vector<StackStatus> truth(first_bad, StackStatus::kGood);
        truth.resize(kStackCount, StackStatus::kBad);
        truth[a] = truth[b] = StackStatus::kSkipped;
        expect_found_in_eight(truth);
      }
    }
  }
}

}  // namespace
}  // namespace firstdiff
