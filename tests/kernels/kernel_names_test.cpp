// Kernel names, from a stand-in CUPTI to the reports.
#include "kernels/cuda/driver/kernel_names.h"

#include <gtest/gtest.h>

#include <thread>

#include "compare/report/render.h"
#include "formats/core/kernel_name.h"
#include "kernels/cuda/driver/cupti_api.h"
#include "kernels/cuda/driver/shared_library.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

using KernelList = std::vector<std::string>;

TEST(KernelNames, AreMadeReadable) {
  EXPECT_EQ(readable_kernel_name("_ZN3dnn4convIfLi4EEEvPKT_i"), "dnn::conv<float, 4>");
  EXPECT_EQ(readable_kernel_name("_ZN12_GLOBAL__N_14fillEPFviE"), "(anonymous namespace)::fill");
  for (const char* plain : {"sm90_xmma_gemm", "f", "_Znot_mangled", ""})
    EXPECT_EQ(readable_kernel_name(plain), plain);
  EXPECT_EQ(readable_kernel_name(std::string(999, 'k')), std::string(237, 'k') + "...");
}

TEST(KernelNames, AreFewAndDistinct) {
  KernelList kernels{"b"};
  add_kernel_names(kernels, {"a", "b", "a", "c", "d", "e", "f", "g", "h", "i"});
  EXPECT_EQ(kernels, (KernelList{"b", "a", "c", "d", "e", "f", "g", "h"}));
}

TEST(KernelNames, ComeFromTheWatchedThreadAlone) {
  const std::string file =
      cuda::real_path("/proc/self/exe").parent_path() / "standins" / "cupti" / "libcupti.so.13";
  EXPECT_FALSE(cuda::subscribe_to_launches({file + ".absent"}));
  ASSERT_TRUE(cuda::subscribe_to_launches({file + ".absent", file}));
  EXPECT_FALSE(cuda::subscribe_to_launches({file}));
  auto* launch = reinterpret_cast<int (*)(uint32_t, const char*)>(
      cuda::SharedLibrary(file).find("standin_launch"));
  const uint32_t call = cuda::cupti::kLaunchCalls[0];
  KernelList kernels;
  {
    const cuda::KernelWatch watch(kernels);
    for (const uint32_t each : cuda::cupti::kLaunchCalls) EXPECT_EQ(launch(each, "_Z4gemmPf"), 1);
    launch(call, nullptr);
    std::thread(launch, call, "elsewhere").join();
    launch(call, "reduce");
  }
  launch(call, "later");
  EXPECT_EQ(kernels, (KernelList{"gemm", "reduce"}));

  unsetenv("FIRSTDIFF_NO_CUPTI");
  EXPECT_EQ(cuda::cupti_candidates(13).at(0), file);
  for (const std::string& older : cuda::cupti_candidates(12)) EXPECT_NE(older, file);
  setenv("FIRSTDIFF_NO_CUPTI", "1", 1);
  EXPECT_TRUE(cuda::cupti_candidates(13).empty());
  unsetenv("FIRSTDIFF_NO_CUPTI");
}

TEST(KernelNames, ShowInTheReportsWhereTheyDiffer) {
  LayerReport layer{.name = "fc", .op = "matmul", .outputs = {{"y", {DType::kFloat32, {1}}}}};
  layer.verdict = Verdict::kCrashed;
  layer.side = Side::kReplay;
  layer.capture.launch = {.library = "cuBLASLt", .kernels = {"pack", "old_gemm"}};
  layer.replay = LayerRecord{.launch = {.library = "cuBLASLt", .kernels = {"pack", "new_gemm"}}};
  Report report{.command = "compare", .replay_stack = StackDescription{}, .layers = {layer}};
  EXPECT_TRUE(mentions(
      render_text(report),
      {"capture only:  old_gemm\n", "replay only:   new_gemm\n", "both sides:    pack\n"}));
  EXPECT_TRUE(mentions(render_json(report), {"\"kernels\"", "old_gemm", "new_gemm"}));
  report.layers[0].capture.launch.kernels.clear();
  EXPECT_TRUE(mentions(render_text(report), {"    replay:        pack\n"}));
}

}  // namespace
}  // namespace firstdiff::testing
