// The one kind of dataset in a bundle: one dimension, in shuffled zstd chunks that bypass HDF5's
// filters. Call everything here within with_hdf5().
#pragma once

#include <H5Cpp.h>

#include <span>
#include <string>
#include <vector>

#include "formats/bundle/dataset_layout.h"

namespace firstdiff {

/// Its destructor takes HDF5's lock, so it may be destroyed outside with_hdf5().
class ChunkedDataset {
 public:
  ChunkedDataset() = default;
  ChunkedDataset(const ChunkedDataset&) = delete;
  ChunkedDataset& operator=(const ChunkedDataset&) = delete;
  ~ChunkedDataset();

  void create(const H5::Group& parent, const std::string& name, const DatasetLayout& layout);
  void label(const std::string& tensor_name, const Shape& shape) const;
  [[nodiscard]] const H5::H5Object& object() const { return *dataset_; }
  void write_frame(int64_t chunk, std::span<const std::byte> frame) const;

  /// Throws if the dataset is absent, keeps its data in other files or has other filters.
  void open(const H5::Group& parent, const std::string& name);
  [[nodiscard]] int64_t elements() const;
  /// Throws unless the dataset has this type, length and chunk size. Call it before any read.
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
