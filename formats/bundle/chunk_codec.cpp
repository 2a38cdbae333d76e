#include "formats/bundle/chunk_codec.h"

#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_c_literalCompressionMode.
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/profile.h"
#include "base/vector_units.h"

namespace firstdiff {
namespace {

static_assert(std::endian::native == std::endian::little, "bundles hold little-endian values");

// The shuffles work on tiles of this many elements. A fixed count and a local buffer, which nothing
// can alias, let the compiler vectorise them at -O2.
constexpr size_t kShuffleTile = 64;

// Text is compressed in blocks of this size. A block takes at least 4 bytes, so no text shrinks by
// kMaxManifestRatio, at which the reader would refuse it.
constexpr size_t kTextBlock = 7936;

// Byte p of element i goes to planes[p * stride + i].
template <size_t kSize>
void split_into_planes(std::span<const std::byte> values, std::byte* planes, size_t stride) {
  const size_t count = values.size() / kSize;
  size_t done = 0;
  for (; done + kShuffleTile <= count; done += kShuffleTile) {
    const std::byte* in = values.data() + done * kSize;
    std::array<std::byte, kSize * kShuffleTile> tile;
    for (size_t i = 0; i < kShuffleTile; ++i) {
#pragma GCC unroll 8
      for (size_t p = 0; p < kSize; ++p) tile[p * kShuffleTile + i] = in[i * kSize + p];
    }
    for (size_t p = 0; p < kSize; ++p) {
      std::memcpy(planes + p * stride + done, &tile[p * kShuffleTile], kShuffleTile);
    }
  }
  for (size_t p = 0; p < kSize; ++p) {
    for (size_t i = done; i < count; ++i) planes[p * stride + i] = values[i * kSize + p];
    std::fill(planes + p * stride + count, planes + (p + 1) * stride, std::byte{0});
  }
}

template <size_t kSize>
void merge_from_planes(const std::byte* planes, size_t stride, std::span<std::byte> values) {
  const size_t count = values.size() / kSize;
  size_t done = 0;
  for (; done + kShuffleTile <= count; done += kShuffleTile) {
    std::array<std::byte, kSize * kShuffleTile> tile;
    for (size_t i = 0; i < kShuffleTile; ++i) {
#pragma GCC unroll 8
      for (size_t p = 0; p < kSize; ++p) tile[i * kSize + p] = planes[p * stride + done + i];
    }
    std::memcpy(values.data() + done * kSize, tile.data(), tile.size());
  }
  for (size_t i = done; i < count; ++i) {
    for (size_t p = 0; p < kSize; ++p) values[i * kSize + p] = planes[p * stride + i];
  }
}

/// Calls body(size) with the element size as a constant.
template <class Body>
void with_element_size(ChunkFormat format, const Body& body) {
  vectorised([&] {
    switch (format.element_size) {
      case 8: return body(std::integral_constant<size_t, 8>{});
      case 4: return body(std::integral_constant<size_t, 4>{});
      case 2: return body(std::integral_constant<size_t, 2>{});
      default: return body(std::integral_constant<size_t, 1>{});
    }
  });
}

size_t check_zstd(size_t result) {
  if (ZSTD_isError(result) != 0) fail("zstd reports: {}", ZSTD_getErrorName(result));
  return result;
}

std::span<std::byte> grown_to(std::vector<std::byte>& buffer, int64_t size) {
  if (std::ssize(buffer) < size) buffer.resize(static_cast<size_t>(size));
  return {buffer.data(), static_cast<size_t>(size)};
}

bool frame_has_checksum(std::span<const std::byte> frame) {
  ZSTD_frameHeader header{};
  return ZSTD_getFrameHeader(&header, frame.data(), frame.size()) == 0 && header.checksumFlag != 0;
}

}  // namespace

int64_t frame_size_limit(ChunkFormat format) {
  constexpr int64_t kPerPlane = 64;  // Each plane ends a block.
  return static_cast<int64_t>(ZSTD_compressBound(static_cast<size_t>(format.bytes))) +
         format.element_size * kPerPlane;
}

uint32_t frame_checksum(std::span<const std::byte> frame) {
  uint32_t checksum = 0;
  if (frame.size() < sizeof checksum) fail("it has only {} bytes", frame.size());
  std::memcpy(&checksum, frame.last(sizeof checksum).data(), sizeof checksum);
  return checksum;
}

ChunkEncoder::ChunkEncoder(ChunkContent content)
    : content_(content), context_(ZSTD_createCCtx(), &ZSTD_freeCCtx) {
  if (!context_) fail<OutOfMemory>("out of host memory for compression");
  const auto set = [&](ZSTD_cParameter parameter, int value) {
    check_zstd(ZSTD_CCtx_setParameter(context_.get(), parameter, value));
  };
  set(ZSTD_c_checksumFlag, 1);
  if (content == ChunkContent::kNumbers) {
    // Computed values hardly repeat; their gain comes from entropy-coding the high bytes. So match
    // finding is nearly off, which is about twice as fast as level 1 and no larger.
    set(ZSTD_c_compressionLevel, -1000);
    set(ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  }
}

std::span<const std::byte> ChunkEncoder::encode(std::span<const std::byte> values,
                                                ChunkFormat format) {
  const std::span<std::byte> planes = grown_to(planes_, format.bytes);
  const Timed timed("compressing");
  const std::span<std::byte> frame = grown_to(frame_, frame_size_limit(format));
  const auto stride = static_cast<size_t>(format.bytes / format.element_size);
  with_element_size(format,
                    [&](auto size) { split_into_planes<size>(values, planes.data(), stride); });

  // HDF5's filter needs the content size in the frame's header.
  check_zstd(ZSTD_CCtx_reset(context_.get(), ZSTD_reset_session_only));
  check_zstd(ZSTD_CCtx_setPledgedSrcSize(context_.get(), planes.size()));
  ZSTD_outBuffer out{frame.data(), frame.size(), 0};
  // A flush after each plane gives it Huffman tables of its own.
  const size_t block = content_ == ChunkContent::kText ? kTextBlock : stride;
  for (size_t start = 0; start < planes.size(); start += block) {
    const auto directive = start + block >= planes.size() ? ZSTD_e_end : ZSTD_e_flush;
    ZSTD_inBuffer in{&planes[start], std::min(block, planes.size() - start), 0};
    if (check_zstd(ZSTD_compressStream2(context_.get(), &out, &in, directive)) != 0) {
      fail("a chunk of {} bytes outgrew its buffer when compressed", format.bytes);
    }
  }
  return frame.first(out.pos);
}

ChunkDecoder::ChunkDecoder() : context_(ZSTD_createDCtx(), &ZSTD_freeDCtx) {
  if (!context_) fail<OutOfMemory>("out of host memory for decompression");
}

void ChunkDecoder::decode(std::span<const std::byte> frame, ChunkFormat format,
                          std::span<std::byte> values) {
  const Timed timed("decompressing");
  if (!frame_has_checksum(frame) ||
      check_zstd(ZSTD_findFrameCompressedSize(frame.data(), frame.size())) != frame.size()) {
    fail("it is not one zstd frame with a checksum");
  }
  const std::span<std::byte> planes = grown_to(planes_, format.bytes);
  const size_t size = check_zstd(ZSTD_decompressDCtx(context_.get(), planes.data(), planes.size(),
                                                     frame.data(), frame.size()));
  if (size != planes.size()) fail("it holds {} bytes instead of {}", size, planes.size());
  const auto stride = static_cast<size_t>(format.bytes / format.element_size);
  with_element_size(format,
                    [&](auto width) { merge_from_planes<width>(planes.data(), stride, values); });
}

}  // namespace firstdiff
