#include "base/pending_file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>

#include "tests/formats/bundle_example.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

int64_t entries_in(const ScratchFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST(PendingFile, AppearsOnlyWhenPublishedAndObeysTheUmask) {
  const ScratchFolder folder;
  const mode_t before = umask(027);
  {
    PendingFile file(folder / "out", false);
    std::ofstream(file.path()) << "whole";
    EXPECT_FALSE(std::filesystem::exists(folder / "out"));
    file.publish();
  }
  umask(before);
  EXPECT_EQ(read_file(folder / "out"), "whole");
  EXPECT_EQ(std::filesystem::status(folder / "out").permissions(), std::filesystem::perms{0640});
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(PendingFile, LeavesNothingUnlessPublished) {
  const ScratchFolder folder;
  std::ofstream(PendingFile(folder / "out", false).path()) << "part";
  EXPECT_EQ(entries_in(folder), 0);
}

TEST(PendingFile, ReplacesOnlyWhenAllowed) {
  ScratchFolder folder;
  {
    PendingFile late(folder / "out", false);
    folder.write("out", "old");
    EXPECT_TRUE(fails_with([&] { late.publish(); }, {"out' already exists", "--force"}));
  }
  EXPECT_EQ(entries_in(folder), 1);
  EXPECT_TRUE(fails_with([&] { PendingFile(folder / "out", false).publish(); }, {"--force"}));

  std::filesystem::create_symlink("out", folder / "link");
  PendingFile file(folder / "link", true);
  std::ofstream(file.path()) << "new";
  EXPECT_EQ(read_file(folder / "out"), "old");
  file.publish();
  EXPECT_EQ(read_file(folder / "out"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "link"));
}

TEST(PendingFile, RefusesAnUnusableTargetAtOnce) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::vector<std::pair<std::filesystem::path, const char*>> cases{
      {folder / "absent/out", "its folder does not exist"},
      {folder.path(), "it is a folder"},
      {folder / "pipe", "not a regular file"},
      {folder / std::string(300, 'n'), "name too long"},
      {"", "is empty"},
  };
  for (const auto& [target, cause] : cases) {
    EXPECT_TRUE(fails_with([target = target] { const PendingFile file(target, true); }, {cause}));
  }
}

[[noreturn]] void write_example_and_exit(const std::filesystem::path& path) {
  write_example(path);
  std::_Exit(0);
}

TEST(PendingFileDeathTest, TakesABundleFromAnotherProcess) {
  const ScratchFolder folder;
  PendingFile file(folder / "b.h5", false);
  EXPECT_EXIT(write_example_and_exit(file.path()), ::testing::ExitedWithCode(0), "");
  EXPECT_TRUE(Bundle(file.path()).recording() == example_recording());
  file.publish();
  EXPECT_TRUE(Bundle(folder / "b.h5").recording() == example_recording());
}

}  // namespace
}  // namespace firstdiff::testing
