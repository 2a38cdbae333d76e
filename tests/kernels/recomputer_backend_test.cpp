// Recomputing elements on the CPU, from operands that it must fetch.
#include <gtest/gtest.h>

#include <atomic>

#include "base/error.h"
#include "kernels/core/views.h"
#include "kernels/referee/evidence/operand_reader.h"
#include "kernels/referee/evidence/recomputer.h"
#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

/// The back end's memory, which only downloads can read.
class FarMemory final : public Memory {
 public:
  [[nodiscard]] bool is_host() const override { return false; }
  Buffer allocate(int64_t bytes) override { return real_.allocate(bytes); }
  Buffer allocate_staging(int64_t bytes) override { return real_.allocate_staging(bytes); }
  void upload(void* to, std::span<const std::byte> from) override { real_.upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override {
    if (broken) fail<DeviceFault>("the bus has failed");
    downloaded += std::ssize(to);
    real_.download(to, from);
  }
  void copy(void* to, const void* from, int64_t bytes) override { real_.copy(to, from, bytes); }
  void fill(void* to, uint8_t byte, int64_t bytes) override { real_.fill(to, byte, bytes); }

  std::atomic<int64_t> downloaded = 0;
  bool broken = false;

 private:
  Memory& real_ = test_backend().device().memory();
};

/// Six sums of 12,000 terms, each of one row of either factor.
class LongSums : public ::testing::Test {
 protected:
  static constexpr int64_t kTerms = 12000;

  LongSums() {
    bench.run();
    tf32.narrowing = {Narrowing::kTruncated, tf32_format()};
  }

  [[nodiscard]] double sum_at(int64_t position, const Arithmetic& arithmetic) const {
    double sum = 0;
    for (int64_t k = 0; k < kTerms; ++k) {
      sum += arithmetic.narrowing.of(left[position / 3 * kTerms + k]) *
             arithmetic.narrowing.of(right[k * 3 + position % 3]);
    }
    return sum;
  }

  LayerBench bench{test_backend(), {"matmul", {{{2, kTerms}}, {{kTerms, 3}}}}};
  std::vector<double> left = bench.read(bench.input(0));
  std::vector<double> right = bench.read(bench.input(1));
  Plan plan = plan_of(bench.call());
  FarMemory memory;
  Recomputer recomputer{memory, plan, bench.call()};
  Arithmetic plain = plain_arithmetic(DType::kFloat32);
  Arithmetic tf32 = plain;
  std::vector<Place> places{{0, 5}, {0, 0}, {0, 3}, {0, 1}, {0, 4}, {0, 2}};
};

TEST_F(LongSums, ASampleHasTheTrueAndTheEmulatedResultOfEachPlace) {
  recomputer.at(places[2], plain);  // So one true result is known beforehand.
  const std::vector<Recomputer::Result> results = recomputer.at(places, tf32);
  const std::vector<double> output = bench.read(bench.output());
  ASSERT_EQ(results.size(), places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const auto& [element, passes, emulated, doubtful] = results[i];
    EXPECT_EQ(element.place, places[i]);
    EXPECT_EQ(element.value, output[places[i].position]);
    EXPECT_EQ(element.reference, sum_at(places[i].position, plain));
    EXPECT_EQ(emulated, sum_at(places[i].position, tf32));
    const Recomputer::Result alone = Recomputer(memory, plan, bench.call()).at(places[i], tf32);
    EXPECT_EQ(element.allowed, alone.element.allowed);
    EXPECT_EQ(passes, alone.right);
  }
}

TEST_F(LongSums, ThreadsAndArithmeticsShareWhatWasFetched) {
  recomputer.at(places, plain);
  recomputer.at(places, tf32);
  recomputer.at(places[0], tf32);
  EXPECT_EQ(memory.downloaded,
            reach_of(bench.input(0)) + reach_of(bench.input(1)) + reach_of(bench.output()));
}

TEST_F(LongSums, AFailedFetchIsReportedAndLeavesNoFalseValues) {
  memory.broken = true;
  EXPECT_THROW(recomputer.at(places, plain), DeviceFault);
  memory.broken = false;
  EXPECT_EQ(recomputer.at(places[1], plain).element.reference, sum_at(0, plain));
}

TEST(OperandReader, ReadsAnOperandThatIsLargerThanThePagesItKeeps) {
  constexpr int64_t kPages = OperandPages::kMostPages + 3;
  constexpr int64_t kPerPage = OperandPages::kPageBytes / 8;
  FarMemory memory;
  const Buffer data = memory.allocate(kPages * OperandPages::kPageBytes);
  for (int64_t page = 0; page < kPages; ++page) {
    memory.upload(data.get() + (page * kPerPage + page % kPerPage) * 8,
                  std::as_bytes(std::span(&page, 1)));
  }
  const View view = contiguous_view(data.get(), {DType::kInt64, {kPages * kPerPage}});
  OperandPages pages(memory, view);
  OperandReader reader(view, &pages);
  OperandReader idle(view, &pages);
  EXPECT_EQ(idle.bits(kPerPage + 1), 1);
  for (int64_t i = 0; i < kPages + 2; ++i) {
    const int64_t page = i % kPages;
    ASSERT_EQ(reader.bits(page * kPerPage + page % kPerPage), page);
  }
  EXPECT_EQ(pages.fetches(), kPages + 2);  // The first were dropped, and fetched again.
  EXPECT_EQ(idle.bits(kPerPage + 1), 1);
}

}  // namespace
}  // namespace firstdiff::testing
