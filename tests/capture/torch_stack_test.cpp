#include "capture/pytorch/torch_stack.h"

#include <gtest/gtest.h>

#include "compare/report/notes.h"
#include "tests/support/files.h"

namespace firstdiff {
namespace {

constexpr const char* kSkipsCheck = "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK";

/// A PyTorch whose calls go to the cuDNN in /named, and which has loaded its own too.
pytorch::Event swapped_pytorch() {
  return {.stack = StackDescription{.backend = "cuda",
                                    .libraries = {{"cuDNN", "9.14.0", "/named/libcudnn.so.9"}},
                                    .environment = {{kSkipsCheck, "1"}}},
          .files = {"/named/libcudnn.so.9", "/own/libcudnn.so.9", "/own/libcublas.so.13"}};
}

/// The notes of a comparison with a replay on a plain stack.
std::string notes_on(const pytorch::Event& event, const StackFiles& named) {
  return join(all_notes({.capture_stack = pytorch::described_stack(event, named),
                         .replay_stack = StackDescription{.backend = "cuda",
                                                          .properties = event.stack->properties}}),
              "\n");
}

TEST(SwappedStack, IsOneStatement) {
  EXPECT_EQ(notes_on(swapped_pytorch(), {{"/named/libcudnn.so.9"}}),
            "capture: as --stack asked, PyTorch ran on cuDNN 9.14.0; firstdiff turned off its "
            "check of cuDNN's version, and its own copy was loaded but not used");
}

TEST(SwappedStack, WarnsOfTheSameThingsIfTheUserDidThem) {
  EXPECT_TRUE(testing::mentions(notes_on(swapped_pytorch(), {}),
                                {"two copies of libcudnn", "cuDNN is a mixture", kSkipsCheck}));
}

TEST(SwappedStack, WarnsOfCopiesThatItDoesNotExplain) {
  for (const std::string stem : {"libcudnn", "libcublas"}) {
    pytorch::Event event = swapped_pytorch();
    event.files.push_back("/other/" + stem + ".so.9");
    EXPECT_TRUE(
        testing::mentions(notes_on(event, {{"/named/libcudnn.so.9"}}), {"two copies of " + stem}));
  }
}

}  // namespace
}  // namespace firstdiff
