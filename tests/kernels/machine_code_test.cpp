#include "kernels/cuda/driver/machine_code.h"

#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>

#include "kernels/cuda/gpu_kernels/ptx.h"

namespace firstdiff {
namespace {

TEST(MachineCode, AGpuGetsTheNewestImageOfItsMajorVersionThatItCanRun) {
  const std::vector<GpuImage> images{{"conv", 86}, {"conv", 80},  {"pool", 89},
                                     {"conv", 90}, {"conv", 103}, {"conv", 120}};
  const std::vector<std::pair<int, int>> choices{{35, 0},  {75, 0},  {80, 80}, {86, 86},  {89, 86},
                                                 {90, 90}, {100, 0}, {110, 0}, {121, 120}};
  for (const auto& [gpu, expected] : choices) {
    const GpuImage* image = fitting_image(images, "conv", gpu);
    EXPECT_EQ(image == nullptr ? 0 : image->architecture, expected) << gpu;
  }
  EXPECT_EQ(fitting_image(images, "conv_gradient", 90), nullptr);
}

TEST(MachineCode, OnlyAJetsonOrinGetsItsImage) {
  const std::vector<GpuImage> images{{"conv", 80}, {"conv", 87}};
  EXPECT_EQ(fitting_image(images, "conv", 87)->architecture, 87);
  EXPECT_EQ(fitting_image(images, "conv", 89)->architecture, 80);
}

TEST(MachineCode, EveryImageIsAWholeFileWithTheKernelsOfItsPtx) {
  if (embedded_images().empty()) GTEST_SKIP() << "built without machine code";
  for (const GpuImage& image : embedded_images()) {
    SCOPED_TRACE(image.module);
    const std::string_view ptx = embedded_ptx(image.module);
    const std::string_view code = machine_code(ptx, image.architecture);
    ASSERT_TRUE(code.starts_with(ELFMAG));
    Elf64_Ehdr header;
    std::memcpy(&header, code.data(), sizeof header);
    EXPECT_LE(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize, code.size());
    constexpr std::string_view kEntry = ".entry ";
    for (size_t at = 0; (at = ptx.find(kEntry, at)) != std::string_view::npos;) {
      at += kEntry.size();
      const std::string kernel(ptx.substr(at, ptx.find('(', at) - at));
      EXPECT_NE(code.find(".text." + kernel + '\0'), std::string_view::npos) << kernel;
      EXPECT_TRUE(machine_code(embedded_kernel(image.module, kernel), image.architecture) == code);
    }
    EXPECT_TRUE(machine_code(ptx, 35).empty());
  }
}

// ptxas and the driver may each fuse such instructions in their own way, which changes the bits.
TEST(MachineCode, NoMultiplicationLeavesItsRoundingToTheCompiler) {
  if (embedded_images().empty()) GTEST_SKIP() << "built without machine code";
  for (const GpuImage& image : embedded_images()) {
    const std::string_view ptx = embedded_ptx(image.module);
    for (const char* instruction : {"mul.f16", "mul.f32", "mul.ftz.f32", "mul.f64"})
      EXPECT_EQ(ptx.find(instruction), std::string_view::npos) << image.module;
  }
}

}  // namespace
}  // namespace firstdiff
