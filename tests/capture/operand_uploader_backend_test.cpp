// A recorded operator's operands on their way from Python's shared memory to the referee.
#include "capture/pytorch/operand_uploader.h"

#include <gtest/gtest.h>

#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

/// One storage of three and a half chunks, with the border of two pinned blocks in its second.
class SharedOperands : public ::testing::Test {
 protected:
  static constexpr int64_t kPerChunk = kChunkBytes / 4;
  static constexpr int64_t kCount = kPerChunk * 7 / 2;
  static constexpr int64_t kStart = pytorch::OperandUploader::kPinnedBlock - kChunkBytes - 12;

  SharedOperands() {
    cpu_device().generate(normal(0, 1), part(0, kCount));
    Channel unused{OwnedDescriptor()};
    memory.after = {unused, shared, {{.end = 4 * kCount, .shared_at = kStart}}};
  }

  [[nodiscard]] View part(int64_t first, int64_t count, int64_t stride = 1) const {
    return make_view(shared.at(kStart + 4 * first, 0), {DType::kFloat32, {count}}, {stride});
  }

  [[nodiscard]] std::vector<View> all_kinds() {
    return {part(0, kCount),       part(0, kPerChunk),
            part(kPerChunk, 5),    part(kPerChunk + 1, kPerChunk),
            part(7, kPerChunk, 3), part(kCount - 1, 1),
            part(kCount, 0),       contiguous_view(elsewhere.data(), {DType::kFloat32, {2}})};
  }

  pytorch::SharedMemory shared;
  pytorch::Snapshots memory;
  std::vector<float> elsewhere{1, 2};
  Device& device = test_backend().device();
  pytorch::OperandUploader uploader{device, shared.bytes()};
};

TEST_F(SharedOperands, ArriveWhole) {
  const Call call{nullptr, all_kinds(), {part(3, 2 * kPerChunk), {}}};
  for (int turn = 0; turn < 2; ++turn) {
    const auto [copied, buffers] = uploader.copy(call, memory);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      EXPECT_NE(copied.inputs[i].data, call.inputs[i].data) << i;
      EXPECT_EQ(Packed(device, copied.inputs[i]).digests(),
                Packed(cpu_device(), call.inputs[i]).digests())
          << i;
    }
    EXPECT_EQ(Packed(device, copied.outputs[0]).digests(),
              Packed(cpu_device(), call.outputs[0]).digests());
    EXPECT_FALSE(copied.outputs[1].present());
  }
}

TEST_F(SharedOperands, HaveTheirOwnDigests) {
  for (const View& view : all_kinds()) {
    const Packed values(cpu_device(), view);
    EXPECT_EQ(memory.digests_of(values), values.digests()) << view.count();
  }
}

TEST_F(SharedOperands, AreRefusedIfTheyChangeOnTheWay) {
  if (device.memory().is_host()) GTEST_SKIP() << "only a GPU's copies are verified";
  *shared.at(kStart + 2 * kChunkBytes, 1) ^= std::byte{1};
  EXPECT_NO_THROW(uploader.copy({nullptr, {part(0, kPerChunk)}, {}}, memory));
  EXPECT_THROW(uploader.copy({nullptr, {part(0, kCount)}, {}}, memory), DeviceFault);
}

}  // namespace
}  // namespace firstdiff::testing
