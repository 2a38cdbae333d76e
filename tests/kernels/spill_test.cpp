#include "kernels/cpu/spill.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "kernels/cpu/host_memory.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

constexpr int64_t kSpilledBlock = 2 * Spill::kSmallestBlock;

TEST(Spill, BlocksBeyondTheBudgetGoToFilesWithoutAName) {
  const ScratchFolder folder;
  Spill spill(kSpilledBlock, {folder / "missing", folder.path()});
  Buffer first = host_memory().allocate(kSpilledBlock);
  EXPECT_EQ(spill.bytes_in_files(), 0);
  Buffer second = host_memory().allocate(kSpilledBlock + 1);
  EXPECT_EQ(spill.bytes_in_files(), kSpilledBlock + 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  host_memory().fill(second.get(), 7, kSpilledBlock + 1);
  ASSERT_EQ(madvise(second.get(), kSpilledBlock + 1, MADV_DONTNEED), 0);
  EXPECT_EQ(std::count(second.get(), second.get() + kSpilledBlock + 1, std::byte{7}),
            kSpilledBlock + 1);

  first.reset();
  second.reset();
  first = host_memory().allocate(kSpilledBlock);
  EXPECT_EQ(spill.bytes_in_files(), 0);
}

TEST(Spill, WithoutRoomItRefusesInsteadOfTakingMemory) {
  const ScratchFolder folder;
  const Spill spill(0, {folder.path()});
  EXPECT_THROW(host_memory().allocate(int64_t{1} << 55), OutOfMemory);
  EXPECT_NE(host_memory().allocate(kSpilledBlock), nullptr);
}

}  // namespace
}  // namespace firstdiff::testing
