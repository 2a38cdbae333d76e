// The one kind of dataset in a bundle: one dimension, in shuffled zstd chunks that bypass HDF5's
// filters. Call everything here within with_hdf5().
#pragma once

#include <H5Cpp.h>

#include <span>
#include <string>
#include <vector>

#include "formats/bundle/chunk_codec.h"
#include "formats/tensor.h"

namespace firstdiff {

struct DatasetLayout {
  DType dtype = DType::kUInt8;
  int64_t elements = 0;
  int64_t chunk_elements = 1;

  /// Chunks of kChunkBytes, or one smaller chunk.
  static DatasetLayout for_values(DType dtype, int64_t elements);
  /// One chunk, however long, so that no part can take the place of another.
  static DatasetLayout for_text(int64_t bytes) { return {DType::kUInt8, bytes, bytes}; }

  [[nodiscard]] int64_t bytes() const { return elements * size_of(dtype); }
  [[nodiscard]] int64_t chunks() const { return (elements + chunk_elements - 1) / chunk_elements; }
  [[nodiscard]] ChunkFormat format() const {
    return {size_of(dtype), chunk_elements * size_of(dtype)};
  }
  /// Without the padding of the last chunk.
  [[nodiscard]] int64_t bytes_in_chunk(int64_t chunk) const;
};

/// Takes the lock to close itself, so it may be destroyed anywhere.
class ChunkedDataset {
 public:
  ChunkedDataset() = default;
  ChunkedDataset(const ChunkedDataset&) = delete;
  ChunkedDataset& operator=(const ChunkedDataset&) = delete;
  ~ChunkedDataset();

  void create(const H5::Group& parent, const std::string& name, const DatasetLayout& layout);
  void label(const std::string& tensor_name, const Shape& shape) const;
  void write_frame(int64_t chunk, std::span<const std::byte> frame) const;

  /// Throws if the dataset is absent, keeps its data in other files or has other filters.
  void open(const H5::Group& parent, const std::string& name);
  [[nodiscard]] int64_t elements() const;
  /// Throws unless the dataset has this type, length and chunk size. It precedes any reading.
  void expect(const DatasetLayout& layout);
  /// Throws if the chunk is missing, or longer than its content allows.
  [[nodiscard]] int64_t frame_size(int64_t chunk) const;
  /// Returns a part of `buffer`, which grows as needed.
  std::span<const std::byte> read_frame(int64_t chunk, std::vector<std::byte>& buffer) const;

 private:
  std::unique_ptr<H5::DataSet> dataset_;
  DatasetLayout layout_;
};

}  // namespace firstdiff
