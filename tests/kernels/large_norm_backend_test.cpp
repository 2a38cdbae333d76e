// A batch norm's gradients with the 16-bit terms that PyTorch adds on a GPU, over long sums.
#include <gtest/gtest.h>

#include "kernels/referee/judging/referee.h"
#include "kernels/reference/difference.h"
#include "kernels/reference/kernel.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

class CountingDevice final : public Device {
 public:
  Memory& memory() override { return real_.memory(); }
  std::vector<uint64_t> digest(const void* data, int64_t bytes) override {
    return real_.digest(data, bytes);
  }
  std::vector<ViewSummary> summarize(std::span<const SummaryRequest> requests) override {
    return real_.summarize(requests);
  }
  void generate(const Recipe& recipe, const View& to) override { real_.generate(recipe, to); }
  void assign(const View& to, const View& from) override { real_.assign(to, from); }
  Difference difference(const View& a, const View& b) override { return real_.difference(a, b); }
  void compute(const Invocation& invocation) override { real_.compute(invocation); }
  ErrorStatistics judge(const Invocation& invocation) override {
    thorough_scans += invocation.settings.arithmetic.thorough ? 1 : 0;
    return real_.judge(invocation);
  }

  int thorough_scans = 0;

 private:
  Device& real_ = test_backend().device();
};

TEST(LargeNorm, PassesWithoutThoroughSumsAndGetsThemBeforeItFails) {
  constexpr int64_t kChannels = 8;
  constexpr int64_t kPlane = 4096;
  const Shape shape{8, kChannels, kPlane};
  const LayerBench bench(test_backend(),
                         {"batch_norm_backward",
                          {{shape},
                           {shape},
                           {{kChannels}, constant(0), DType::kFloat32},
                           {{kChannels}, constant(1), DType::kFloat32},
                           {{kChannels}, constant(1), DType::kFloat32}},
                          {{"gradients", Shape{0, 1, 0}}}},
                         DType::kBFloat16);
  const std::vector<double> dy = bench.read(bench.input(0));
  const std::vector<double> x = bench.read(bench.input(1));
  std::vector<double> dscale(kChannels);
  for (size_t i = 0; i < x.size(); ++i)
    dscale[i / kPlane % kChannels] += round_to(format_of(DType::kBFloat16), dy[i] * x[i]);
  bench.write(bench.output(), dscale);

  CountingDevice device;
  Finding finding = judge(device, bench.call(), Method::kUnknown);
  EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
  EXPECT_EQ(finding.note, "its errors show intermediate results in 16 bits");
  EXPECT_EQ(device.thorough_scans, 0);

  dscale[5] += 20000;
  bench.write(bench.output(), dscale);
  finding = judge(device, bench.call(), Method::kUnknown);
  ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
  EXPECT_EQ(finding.failing, 1);
  EXPECT_EQ(finding.first_failures.at(0).place.position, 5);
  EXPECT_GT(device.thorough_scans, 0);
}

}  // namespace
}  // namespace firstdiff::testing
