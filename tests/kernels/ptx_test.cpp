#include "kernels/cuda/gpu_kernels/ptx.h"

#include <gtest/gtest.h>

namespace firstdiff {
namespace {

int occurrences(std::string_view all, std::string_view part) {
  int count = 0;
  for (size_t at = all.find(part); at != std::string_view::npos; at = all.find(part, at + 1))
    ++count;
  return count;
}

TEST(Ptx, AKernelComesAloneWithEveryFunction) {
  const char* whole = embedded_ptx("conv");
  if (whole == nullptr) GTEST_SKIP() << "built for the CPU alone";
  for (const std::string kernel :
       {"compute", "compute_stage", "judge", "judge_thin", "judge_tiles"}) {
    const char* ptx = embedded_kernel("conv", kernel);
    EXPECT_EQ(occurrences(ptx, ".entry "), 1);
    EXPECT_EQ(occurrences(ptx, ".entry " + kernel + "("), 1);
    EXPECT_EQ(occurrences(ptx, ".func "), occurrences(whole, ".func "));
    EXPECT_EQ(occurrences(ptx, "{"), occurrences(ptx, "}"));
    EXPECT_EQ(static_cast<const void*>(embedded_kernel("conv", kernel)),
              static_cast<const void*>(ptx));
  }
}

}  // namespace
}  // namespace firstdiff
