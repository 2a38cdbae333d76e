#include "formats/bundle/patch.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "formats/bundle/manifest.h"

namespace firstdiff::testing {
namespace {

ArrayPtr patch_array(const std::vector<uint64_t>& words) {
  const auto bytes = std::as_bytes(std::span(words));
  return array_from_bytes({DType::kUInt64, {std::ssize(words)}}, {bytes.begin(), bytes.end()});
}

TEST(Patch, GivesEveryRangeOfTheLatestValues) {
  std::vector<std::byte> values(21);
  const ArrayPtr base = array_from_bytes({DType::kUInt8, {21}}, values);
  std::vector<ArrayPtr> patches;
  for (const size_t place : {20, 7, 0, 20}) {
    const std::vector<std::byte> before = values;
    values[place] = static_cast<std::byte>(patches.size() + 1);
    EXPECT_FALSE(patch_between(before, values, 15));
    patches.push_back(patch_array(patch_between(before, values, 16).value()));
  }
  const ArrayPtr latest = patched(base, patches);
  for (int64_t first = 0; first < 21; ++first) {
    for (int64_t end = first; end <= 21; ++end) {
      std::vector<std::byte> part(static_cast<size_t>(end - first));
      latest->read(first, part);
      EXPECT_EQ(part, std::vector(values.begin() + first, values.begin() + end));
    }
  }
  EXPECT_THROW(read_bytes(*patched(base, {patch_array({3, 0})})), Error);
}

TEST(Patch, AChainMustEndInValuesAndStayWithinTheLimits) {
  const auto chain = [](const DatasetEntry& last) {
    return dataset_chain({{"a", {DType::kFloat32, 8}}, {"b", last}}, "b");
  };
  EXPECT_EQ(chain({DType::kUInt64, 2, {}, "a"}), (std::vector<std::string>{"a", "b"}));
  EXPECT_THROW(chain({DType::kUInt64, 2, {}, "b"}), Error);
  EXPECT_THROW(chain({DType::kUInt64, 2, {}, "c"}), Error);
  EXPECT_THROW(chain({DType::kUInt64, 3, {}, "a"}), Error);
  EXPECT_THROW(chain({DType::kUInt8, 2, {}, "a"}), Error);
  EXPECT_THROW(chain({DType::kUInt64, kMaxPatchedBytes, {}, "a"}), Error);
}

}  // namespace
}  // namespace firstdiff::testing
