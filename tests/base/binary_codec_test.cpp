#include "base/binary_codec.h"

#include <gtest/gtest.h>

#include "tests/formats/bundle_example.h"

namespace firstdiff::testing {
namespace {

TEST(BinaryCodec, EveryMemberArrivesWithoutBeingListed) {
  Recording sent = example_recording();
  sent.notes.emplace_back(NoteKind::kReduced, "3 of 9");
  sent.graph.layers.at(0).permissions.tolerance = Tolerance{0.5, 2};
  EXPECT_EQ(BinaryReader(to_bytes(sent)).next<Recording>(), sent);
}

TEST(BinaryCodec, AMessageThatIsCutShortIsRefused) {
  const std::string bytes = to_bytes(example_recording());
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(BinaryReader(bytes.substr(0, size)).next<Recording>(), Error) << size;
}

}  // namespace
}  // namespace firstdiff::testing
