// A script stands in for a worker whose parser or loader goes wrong.
#include <gtest/gtest.h>

#include "tests/support/files.h"
#include "tools/common/replay_task.h"
#include "tools/stacks/inspected_stack.h"

namespace firstdiff::testing {
namespace {

class ParserTrouble : public ::testing::Test {
 protected:
  void play(const std::string& command) {
    supervision.program = folder.write("worker", "#!/bin/sh\nulimit -c 0\n" + command);
    std::filesystem::permissions(supervision.program, std::filesystem::perms::owner_all);
  }

  ::testing::AssertionResult replay_fails_with(const std::string& command, std::string_view words) {
    play(command);
    const ReplayTask task{.bundle = {folder.write("b.h5", "")}};
    return fails_with([&] { supervise_replay(task, supervision); }, {"b.h5", words});
  }

  ScratchFolder folder;
  Supervision supervision;
};

TEST_F(ParserTrouble, ACrashIsBadInputAndNoVerdict) {
  EXPECT_TRUE(replay_fails_with("kill -SEGV $$", "may be damaged"));
}

TEST_F(ParserTrouble, SoIsAHang) {
  supervision.opening_timeout = 0.2;
  EXPECT_TRUE(replay_fails_with("exec sleep 600", "the worker hung"));
}

TEST_F(ParserTrouble, AStackThatHangsWhileItLoadsIsUnusable) {
  play("exec sleep 600");
  supervision.loading_timeout = 0.2;
  EXPECT_TRUE(inspect_stack("a", {}, supervision).problem.ends_with("while it loaded the stack"));
}

}  // namespace
}  // namespace firstdiff::testing
