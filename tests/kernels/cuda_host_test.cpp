// The parts of the CUDA back end that need no GPU.
#include <gtest/gtest.h>

#include "kernels/cuda/libraries/layout.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff::cuda {
namespace {

View float_view(std::initializer_list<int64_t> shape, std::initializer_list<int64_t> strides) {
  static std::array<float, 1024> memory{};
  View view{memory.data(), DType::kFloat32, static_cast<int32_t>(shape.size())};
  std::copy(shape.begin(), shape.end(), view.shape.begin());
  std::copy(strides.begin(), strides.end(), view.strides.begin());
  return view;
}

TEST(CudaLayout, TellsChannelsLastFromRowMajor) {
  const View rows = float_view({2, 3, 4, 5}, {60, 20, 5, 1});
  const View last = float_view({2, 3, 4, 5}, {60, 1, 15, 3});
  EXPECT_EQ(packed(rows, Layout::kChannelsLast).strides, last.strides);
  EXPECT_EQ(packed(last, Layout::kRowMajor).strides, rows.strides);
  EXPECT_EQ(nearest_layout(rows), Layout::kRowMajor);
  EXPECT_EQ(nearest_layout(narrowed(last, 1, 1, 2)), Layout::kChannelsLast);
  EXPECT_FALSE(is_packed(narrowed(last, 1, 1, 2), Layout::kChannelsLast));

  const View both = float_view({2, 3, 1, 1}, {3, 1, 0, 77});
  EXPECT_TRUE(is_packed(both, Layout::kRowMajor));
  EXPECT_EQ(with_plain_unit_strides(both, Layout::kRowMajor).strides, (Dims{3, 1, 1, 1}));
  EXPECT_EQ(with_plain_unit_strides(both, Layout::kChannelsLast).strides, (Dims{3, 1, 3, 3}));
}

TEST(CudaLayout, FindsSharedMemory) {
  EXPECT_TRUE(is_unaliased(float_view({4, 3}, {1, 5})));
  EXPECT_FALSE(is_unaliased(float_view({4, 3}, {0, 1})));
  EXPECT_FALSE(is_unaliased(float_view({4, 3}, {2, 1})));
}

TEST(CudaLayout, MergesOnlyAxesThatFollowEachOther) {
  const View view = float_view({2, 3, 1, 4}, {100, 8, 55, 2});
  EXPECT_TRUE(is_same_view(merged(view, 1, 4).value_or(View{}), float_view({2, 12}, {100, 2})));
  EXPECT_FALSE(merged(view, 0, 2).has_value());
  EXPECT_TRUE(merged(float_view({2, 3}, {0, 0}), 0, 2).has_value());
  EXPECT_FALSE(merged(float_view({2, 3}, {1, 0}), 0, 2).has_value());
}

TEST(CudaStatus, FollowsTheVersionOfCudnn) {
  for (const auto& [before, after, failure] : {std::tuple{9, 3000, Failure::kUnsupported},
                                               {3, 2003, Failure::kUnsupported},
                                               {5, 2001, Failure::kUnsupported},
                                               {6, 3007, Failure::kUnsupported},
                                               {2, 4004, Failure::kOutOfMemory},
                                               {1, 1001, Failure::kBrokenStack},
                                               {4, 4000, Failure::kFault},
                                               {8, 5003, Failure::kFault}}) {
    EXPECT_EQ(classify_cudnn_status(before, 8), failure) << before;
    EXPECT_EQ(classify_cudnn_status(after, 9), failure) << after;
  }
  EXPECT_EQ(classify_cublas_status(15), Failure::kUnsupported);
  EXPECT_EQ(classify_cublas_status(3), Failure::kOutOfMemory);
  EXPECT_EQ(classify_cublas_status(999), Failure::kFault);
}

TEST(CudaVariables, KeepsNumericsAndDropsIdentity) {
  const std::array<const char*, 8> variables{"NVIDIA_TF32_OVERRIDE=0",
                                             "CUBLAS_WORKSPACE_CONFIG=:16:8",
                                             "CUDA_HOME=/home/somebody-else/cuda",
                                             "CUDA_VISIBLE_DEVICES=GPU-5ebe9f43",
                                             "NVIDIA_REQUIRE_CUDA=cuda>=13.0",
                                             "NVIDIA_API_KEY=abc",
                                             "PATH=/bin",
                                             nullptr};
  const std::map<std::string, std::string> expected{
      {"NVIDIA_TF32_OVERRIDE", "0"},    {"CUBLAS_WORKSPACE_CONFIG", ":16:8"},
      {"CUDA_HOME", "(set)"},           {"CUDA_VISIBLE_DEVICES", "(set)"},
      {"NVIDIA_REQUIRE_CUDA", "(set)"}, {"NVIDIA_API_KEY", "(set)"}};
  EXPECT_EQ(cuda_variables(variables.data()), expected);
}

}  // namespace
}  // namespace firstdiff::cuda
