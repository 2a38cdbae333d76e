#include <gtest/gtest.h>

#include "formats/core/sample.h"
#include "kernels/core/views.h"
#include "kernels/run/packed.h"
#include "tests/formats/bundle_example.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

Buffer on_tested_device(std::span<const std::byte> bytes) {
  Memory& memory = test_backend().device().memory();
  Buffer buffer = memory.allocate(std::ssize(bytes));
  memory.upload(buffer.get(), bytes);
  return buffer;
}

std::vector<std::byte> sample_of_packed(const Packed& packed) {
  std::vector<std::byte> all = read_bytes(packed);
  const int64_t count = packed.view().count();
  if (count <= kSampleSize) return all;
  const int64_t size = size_of(packed.view().dtype);
  std::vector<std::byte> sample;
  for (int64_t i = 0; i < kSampleSize; ++i) {
    const auto element = all.begin() + sample_position(i, count) * size;
    sample.insert(sample.end(), element, element + size);
  }
  return sample;
}

/// They reach over less than three chunks.
std::vector<View> views_of_every_layout(std::byte* data, DType dtype) {
  const int64_t size = size_of(dtype);
  const int64_t chunk = kChunkBytes / size;
  return {contiguous_view(data, {dtype, {0}}),
          contiguous_view(data, {dtype, {}}),
          contiguous_view(data, {dtype, {kSampleSize}}),
          contiguous_view(data, {dtype, {kSampleSize + 1}}),
          contiguous_view(data, {dtype, {chunk}}),
          contiguous_view(data, {dtype, {2 * chunk + 3}}),
          contiguous_view(data + size, {dtype, {7}}),
          contiguous_view(data + size, {dtype, {chunk + 5}}),
          make_view(data, {dtype, {3, 0}}, {1, 3}),
          make_view(data, {dtype, {5, 3}}, {1, 5}),
          make_view(data, {dtype, {chunk / 100, 101}}, {1, chunk / 100}),
          make_view(data + size, {dtype, {41, 51}}, {120, 2}),
          make_view(data, {dtype, {33, 35}}, {0, 1})};
}

TEST(Summary, KnowsTheNansAndInfinitiesOfEachFloat8) {
  for (const DType dtype : {DType::kFloat8E4M3, DType::kFloat8E5M2, DType::kFloat8E4M3Fnuz,
                            DType::kFloat8E5M2Fnuz, DType::kFloat8E8M0}) {
    for (unsigned code = 0; code < 256; ++code) {
      std::vector<std::byte> bytes(300, std::byte{0x81});
      bytes[code] = static_cast<std::byte>(code);
      const Buffer values = on_tested_device(bytes);
      const std::vector<SummaryRequest> requests{{contiguous_view(values.get(), {dtype, {300}})}};
      const double value = decode(dtype, code);
      const ValueKinds infinity = value > 0 ? kHasPlusInfinity : kHasMinusInfinity;
      ASSERT_EQ(test_backend().device().summarize(requests).at(0).kinds,
                is_nan(value) ? kHasNan : (is_finite(value) ? 0 : infinity))
          << code;
    }
  }
}

TEST(Summary, HasTheDigestsAndTheSampleOfThePackedElements) {
  Device& device = test_backend().device();
  const Buffer noise =
      on_tested_device(read_bytes(*random_bits({DType::kUInt8, {3 * kChunkBytes}}, 5)));
  std::vector<SummaryRequest> requests;
  for (const DType dtype : {DType::kUInt8, DType::kBFloat16, DType::kFloat32, DType::kInt64}) {
    for (const View& view : views_of_every_layout(noise.get(), dtype)) {
      requests.push_back({view, true});
      if (view.count() < 2 * kSampleSize) requests.push_back({view, false});
    }
  }
  const std::vector<ViewSummary> summaries = device.summarize(requests);
  ASSERT_EQ(summaries.size(), requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    const Packed packed(device, requests[i].view);
    SCOPED_TRACE(text("request {}: {}", i, type_text(packed.type())));
    EXPECT_EQ(summaries[i].digests, packed.digests());
    EXPECT_TRUE(summaries[i].sample ==
                (requests[i].with_sample ? sample_of_packed(packed) : std::vector<std::byte>()));
    EXPECT_TRUE(summaries[i].kinds == 0 || is_float(packed.type().dtype));
  }
  EXPECT_TRUE(device.summarize({}).empty());
  EXPECT_TRUE(device.summarize(std::span(requests).first(1)).at(0).digests.empty());
}

/// The kinds of a view of ones, whose memory has these bits at one offset.
ValueKinds kinds_with_planted(DType dtype, const Shape& shape, const Shape& strides, int64_t offset,
                              uint64_t bits) {
  const int64_t count = extent(shape, strides) + 1;
  std::vector<std::byte> bytes(static_cast<size_t>(count * size_of(dtype)));
  const uint64_t one = encode(dtype, 1);
  for (int64_t i = 0; i < count; ++i) store_bits(bytes.data(), dtype, i, i == offset ? bits : one);
  const Buffer buffer = on_tested_device(bytes);
  const std::array requests{SummaryRequest{make_view(buffer.get(), {dtype, shape}, strides)}};
  return test_backend().device().summarize(requests).at(0).kinds;
}

std::vector<std::pair<uint64_t, ValueKinds>> bits_of_each_kind(DType dtype) {
  const uint64_t infinity = encode(dtype, kInfinity);
  const uint64_t minus = uint64_t{1} << static_cast<unsigned>(8 * size_of(dtype) - 1);
  const uint64_t largest = infinity - 1;
  return {{encode(dtype, kNaN), kHasNan},
          {infinity + 1, kHasNan},
          {minus + infinity + 1, kHasNan},
          {minus - 1, kHasNan},
          {minus + (minus - 1), kHasNan},
          {infinity, kHasPlusInfinity},
          {minus + infinity, kHasMinusInfinity},
          {largest, 0},
          {minus + largest, kHasMaskValue},
          {encode(dtype, dtype == DType::kFloat16 ? -65504 : -1e9), kHasMaskValue},
          {encode(dtype, -60000), 0},
          {minus, 0}};
}

TEST(Summary, TellsEachKindAtBothEndsOfAViewAndNotInItsGaps) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const auto& [bits, kinds] : bits_of_each_kind(dtype)) {
      SCOPED_TRACE(text("{} {:x}", type_text({dtype, {}}), bits));
      // The first four elements take each place within a word.
      for (const int64_t offset : {0, 1, 2, 3, 300, 301}) {
        EXPECT_EQ(kinds_with_planted(dtype, {301}, {1}, offset, bits), offset < 301 ? kinds : 0)
            << offset;
      }
      for (const int64_t offset : {0, 1, 10, 32, 33}) {
        EXPECT_EQ(kinds_with_planted(dtype, {3, 5}, {12, 2}, offset, bits),
                  offset == 0 || offset == 32 ? kinds : 0)
            << offset;
      }
    }
  }
}

TEST(Summary, FindsANanInEveryChunk) {
  constexpr int64_t kPerChunk = kChunkBytes / 8;
  for (const int64_t offset : {kPerChunk - 1, kPerChunk, 2 * kPerChunk}) {
    EXPECT_EQ(kinds_with_planted(DType::kFloat64, {2 * kPerChunk + 1}, {1}, offset, bits_of(kNaN)),
              kHasNan)
        << offset;
  }
}

}  // namespace
}  // namespace firstdiff::testing
