#include "capture/pytorch/shared_memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

/// Both ends, and the pieces that the writer has not released yet.
class SharedRing : public ::testing::Test {
 protected:
  struct Piece {
    int64_t place = 0;
    std::span<std::byte> bytes;
  };

  /// Returns whether there was room.
  bool reserve(int64_t size) {
    const std::optional<int64_t> place = core.reserve(size);
    if (!place) return false;
    const std::span<std::byte> bytes = core.at(*place, size);
    EXPECT_TRUE(std::ranges::all_of(pieces,
                                    [&](const Piece& other) {
                                      return bytes.end() <= other.bytes.begin() ||
                                             other.bytes.end() <= bytes.begin();
                                    }))
        << size << " bytes at " << *place;
    pieces.push_back({*place, bytes});
    return true;
  }

  void release() {
    writer.release(pieces.front().place, std::ssize(pieces.front().bytes));
    pieces.pop_front();
  }

  pytorch::SharedMemory core;
  pytorch::SharedMemory writer{OwnedDescriptor(dup(core.descriptor()))};
  std::deque<Piece> pieces;
};

TEST_F(SharedRing, PiecesNeverOverlapAndAnEmptyRingHasRoom) {
  std::mt19937_64 random(1);
  int refusals = 0;
  for (int i = 0; i < 20000 && !HasFailure(); ++i) {
    const int64_t limit = core.largest_piece() / (int64_t{1} << random() % 4);
    const int64_t size = random() % 4 == 0 ? limit : 1 + static_cast<int64_t>(random() % limit);
    if (!pieces.empty() && random() % 2 == 0) {
      release();
    } else if (!reserve(size)) {
      ASSERT_FALSE(pieces.empty()) << size;
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 100);
}

TEST_F(SharedRing, BothEndsSeeTheSameBytesAndNoneBeyond) {
  const int64_t half = core.largest_piece();
  ASSERT_TRUE(reserve(half) && reserve(half));
  EXPECT_FALSE(reserve(1));
  pieces.back().bytes.back() = std::byte{7};
  EXPECT_EQ(writer.at(pieces.back().place, half).back(), std::byte{7});
  EXPECT_TRUE(fails_with([&] { std::ignore = writer.at(half, half + 1); }, {"outside"}));
  EXPECT_TRUE(fails_with([&] { std::ignore = writer.at(-1, 1); }, {"outside"}));
  release();
  EXPECT_TRUE(reserve(half));
}

}  // namespace
}  // namespace firstdiff::testing
