// On a GPU with a display, no kernel of ours may run for long.
#include <gtest/gtest.h>

#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/host_memory.h"
#include "kernels/cuda/driver/gpu.h"
#include "kernels/cuda/gpu_kernels/arguments.h"
#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

constexpr int kMultiprocessors = 2;

/// Has the host's memory, and only lists the work of the kernels that it is asked to run.
class ListingGpu final : public Gpu {
 public:
  explicit ListingGpu(bool watched) : watched_(watched) {}

  [[nodiscard]] bool is_host() const override { return false; }
  Buffer allocate(int64_t bytes) override { return host_.allocate(bytes); }
  Buffer allocate_staging(int64_t bytes) override { return host_.allocate(bytes); }
  void upload(void* to, std::span<const std::byte> from) override { host_.upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { host_.download(to, from); }
  void copy(void* to, const void* from, int64_t bytes) override { host_.copy(to, from, bytes); }
  void fill(void* to, uint8_t byte, int64_t bytes) override { host_.fill(to, byte, bytes); }
  [[nodiscard]] int64_t free_bytes() const override { return host_.free_bytes(); }

  bool load(const char* /*ptx*/) override { return true; }
  void launch(const char* /*ptx*/, const char* /*kernel*/, int64_t /*blocks*/, int /*threads*/,
              const void* argument) override {
    batches_.push_back((*static_cast<const OpArguments* const*>(argument))->batch);
  }
  [[nodiscard]] int multiprocessors() const override { return kMultiprocessors; }
  [[nodiscard]] bool has_watchdog() const override { return watched_; }

  [[nodiscard]] const std::vector<Batch>& batches() const { return batches_; }

 private:
  Memory& host_ = host_memory();
  bool watched_;
  std::vector<Batch> batches_;
};

struct Judged {
  std::vector<Batch> batches;
  ErrorStatistics statistics;
};

Judged judged_on_gpu(const LayerSpec& spec, bool watched) {
  const std::unique_ptr<Backend> cpu = make_cpu_backend();
  LayerBench bench(*cpu, spec);
  bench.run();
  ListingGpu gpu(watched);
  const ErrorStatistics statistics = make_cuda_device(gpu)->judge(
      bind(plan_of(bench.call()), bench.call(), 0, plain_arithmetic(DType::kFloat32), true));
  return {gpu.batches(), statistics};
}

#if FIRSTDIFF_HAS_CUDA
TEST(Watchdog, WorkIsDealtOutToLaunchesThatStartSmall) {
  struct Case {
    LayerSpec spec;
    int64_t first_batch;
    int64_t all;
  };
  for (const auto& [spec, first_batch, all] :
       {Case{{"tanh", {{{10'000}}}}, kMultiprocessors * kBlockThreads, 10'000},
        Case{{"matmul", {{{3 * kTileRows, 8}}, {{8, 5 * kTileColumns}}}}, kMultiprocessors, 15}}) {
    const std::vector<Batch> whole = judged_on_gpu(spec, false).batches;
    ASSERT_EQ(whole.size(), 1);
    EXPECT_EQ(whole[0].count, all);

    const std::vector<Batch> batches = judged_on_gpu(spec, true).batches;
    EXPECT_EQ(batches.at(0).count, first_batch);
    int64_t done = 0;
    for (const Batch& batch : batches) {
      EXPECT_EQ(batch.first, done);
      done += batch.count;
    }
    EXPECT_EQ(done, all);
  }
}
#endif

TEST(Watchdog, ASumTooLongForOneLaunchIsJudgedOnTheCpu) {
  const auto [batches, statistics] =
      judged_on_gpu({"matmul", {{{1, 200'000}}, {{200'000, 1}}}}, true);
  EXPECT_TRUE(batches.empty());
  EXPECT_EQ(std::accumulate(statistics.histogram.begin(), statistics.histogram.end(), uint64_t{0}),
            1);
}

}  // namespace
}  // namespace firstdiff::testing
