// One chunk, to and from the bytes that HDF5's shuffle and zstd filters would store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace firstdiff {

/// What every chunk of a dataset holds. The last one is padded with zeros, as HDF5 requires.
struct ChunkFormat {
  int64_t element_size = 1;  ///< 1, 2, 4 or 8.
  int64_t bytes = 0;
};

enum class ChunkContent { kNumbers, kText };

/// No frame of a chunk in this format is longer.
int64_t frame_size_limit(ChunkFormat format);

/// The checksum of its content that ends a zstd frame.
uint32_t frame_checksum(std::span<const std::byte> frame);

/// Keeps its buffers from chunk to chunk. For one thread at a time.
class ChunkEncoder {
 public:
  explicit ChunkEncoder(ChunkContent content = ChunkContent::kNumbers);

  /// Returns one zstd frame, valid until the next call. `values` may be short of a whole chunk.
  std::span<const std::byte> encode(std::span<const std::byte> values, ChunkFormat format);

  /// Returns the buffer that holds the last frame, and uses `spare` for the next one.
  std::vector<std::byte> exchange_buffer(std::vector<std::byte> spare) {
    return std::exchange(frame_, std::move(spare));
  }

 private:
  ChunkContent content_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  std::vector<std::byte> planes_;
  std::vector<std::byte> frame_;
};

/// Keeps its buffers from chunk to chunk. For one thread at a time.
class ChunkDecoder {
 public:
  ChunkDecoder();

  /// Fills `values` with the start of the chunk. Throws unless `frame` is exactly one frame, with a
  /// whole chunk in it and a checksum that matches.
  void decode(std::span<const std::byte> frame, ChunkFormat format, std::span<std::byte> values);

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::vector<std::byte> planes_;
};

}  // namespace firstdiff
