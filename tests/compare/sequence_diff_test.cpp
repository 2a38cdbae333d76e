#include "compare/align/sequence_diff.h"

#include <gtest/gtest.h>

#include <random>

namespace firstdiff::align {
namespace {

void expect_common_subsequence(const std::vector<uint64_t>& a, const std::vector<uint64_t>& b,
                               const Matches& matches) {
  std::pair<int64_t, int64_t> last{-1, -1};
  for (const auto& [i, j] : matches) {
    ASSERT_GT(i, last.first);
    ASSERT_GT(j, last.second);
    ASSERT_EQ(a.at(i), b.at(j));
    last = {i, j};
  }
}

TEST(SequenceDiff, FindsWhatTwoEditsOfOneSequenceHaveKept) {
  std::mt19937_64 random(0);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the test must repeat.
  for (const int length : {0, 1, 50, 5000}) {
    std::vector<uint64_t> a;
    std::vector<uint64_t> b;
    size_t kept = 0;
    for (int i = 0; i < length; ++i) {
      const uint64_t key = random() % 1000;
      const uint64_t edit = random() % 10;
      if (edit != 0) a.push_back(key);
      if (edit != 1) b.push_back(key);
      kept += edit > 1 ? 1 : 0;
    }
    const Matches matches = match_sequences(a, b);
    expect_common_subsequence(a, b, matches);
    // Only short sequences get a longest common subsequence.
    EXPECT_GE(matches.size(), length <= 50 ? kept : kept * 99 / 100);
  }
}

TEST(SequenceDiff, KeepsInStepThroughALongLoopWithFewKeys) {
  constexpr size_t kTurns = 30'000;
  std::vector<uint64_t> fused;
  std::vector<uint64_t> plain;
  for (size_t turn = 0; turn < kTurns; ++turn) {
    fused.insert(fused.end(), {1, 2, 3});
    plain.insert(plain.end(), {1, 4, 3, 5, 3});
  }
  const Matches matches = match_sequences(fused, plain);
  expect_common_subsequence(fused, plain, matches);
  ASSERT_EQ(matches.size(), 2 * kTurns);
  for (const auto& [i, j] : matches) ASSERT_EQ(i / 3, j / 5);
}

}  // namespace
}  // namespace firstdiff::align
