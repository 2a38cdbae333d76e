#include <algorithm>

#include "base/error.h"
#include "base/profile.h"
#include "formats/bundle/bundle.h"
#include "formats/bundle/opened_file.h"
#include "formats/bundle/patch.h"

namespace firstdiff {

struct Bundle::File {
  explicit File(const std::filesystem::path& path) : hdf5(path) {}

  OpenedBundleFile hdf5;
  DatasetEntries datasets;
};

namespace {

class BundleArray final : public Array {
 public:
  BundleArray(TensorType type, std::shared_ptr<const Bundle::File> file, std::string name)
      : Array(std::move(type)),
        file_(std::move(file)),
        name_(std::move(name)),
        entry_(file_->datasets.at(name_)),
        layout_(DatasetLayout::for_values(entry_.dtype, entry_.elements)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < 0 || std::ssize(out) > layout_.bytes() - offset) {
      fail("read of {} bytes at {} from an array of {}", out.size(), offset, layout_.bytes());
    }
    while (!out.empty()) {
      const int64_t chunk = offset / kChunkBytes;
      const int64_t skip = offset % kChunkBytes;
      const int64_t whole = layout_.bytes_in_chunk(chunk);
      const int64_t size = std::min(whole - skip, std::ssize(out));
      if (size == whole) {
        decode(chunk, out.first(static_cast<size_t>(size)));
      } else {
        std::copy_n(decoded(chunk)->values.begin() + skip, size, out.begin());
      }
      offset += size;
      out = out.subspan(static_cast<size_t>(size));
    }
  }

  void release() const override {
    const std::lock_guard lock(mutex_);
    dataset_.reset();
    recent_.reset();
  }

 private:
  struct Chunk {
    int64_t index = 0;
    std::vector<std::byte> values;
  };

  std::shared_ptr<const ChunkedDataset> dataset() const {
    const std::lock_guard lock(mutex_);
    if (!dataset_) dataset_ = file_->hdf5.open_dataset(name_, entry_);
    return dataset_;
  }

  void decode(int64_t chunk, std::span<std::byte> values) const {
    file_->hdf5.read_chunk(*dataset(), name_, entry_, chunk, values);
  }

  // Reads of single elements come in runs, so the last chunk that was read in part is kept.
  std::shared_ptr<const Chunk> decoded(int64_t index) const {
    {
      const std::lock_guard lock(mutex_);
      if (recent_ && recent_->index == index) return recent_;
    }
    auto chunk = std::make_shared<Chunk>();
    chunk->index = index;
    chunk->values.resize(static_cast<size_t>(layout_.bytes_in_chunk(index)));
    decode(index, chunk->values);
    const std::lock_guard lock(mutex_);
    recent_ = chunk;
    return chunk;
  }

  std::shared_ptr<const Bundle::File> file_;
  std::string name_;
  const DatasetEntry& entry_;  ///< Owned by `file_`.
  DatasetLayout layout_;
  mutable std::mutex mutex_;
  // These are shared pointers, so that release() cannot free them during a read.
  mutable std::shared_ptr<const ChunkedDataset> dataset_;
  mutable std::shared_ptr<const Chunk> recent_;
};

ArrayPtr array_stored_as(Stored stored, const std::shared_ptr<const Bundle::File>& file,
                         const Recording& recording, TensorId tensor) {
  const auto& record = recording.tensors.at(static_cast<size_t>(tensor));
  if (!record || record->stored != stored) return nullptr;
  const std::vector<std::string> chain = dataset_chain(file->datasets, record->dataset);
  std::vector<ArrayPtr> patches;
  for (const std::string& name : std::span(chain).subspan(1)) {
    const DatasetEntry& entry = file->datasets.at(name);
    patches.push_back(
        std::make_shared<BundleArray>(TensorType{entry.dtype, {entry.elements}}, file, name));
  }
  const TensorType type = stored_type(recording.graph.tensor(tensor).type, stored);
  return patched(std::make_shared<BundleArray>(type, file, chain.front()), std::move(patches));
}

}  // namespace

Bundle::Bundle(const std::filesystem::path& path) {
  const Timed timed("opening the bundle");
  auto file = std::make_shared<File>(path);
  Manifest manifest = file->hdf5.read_manifest();
  for (const auto& [name, entry] : manifest.datasets) file->hdf5.check_dataset(name, entry);
  file->datasets = std::move(manifest.datasets);
  recording_ = std::move(manifest.recording);
  file_ = std::move(file);
}

ArrayPtr Bundle::values(TensorId tensor) const {
  if (const auto found = supplied_.find(tensor); found != supplied_.end()) return found->second;
  return array_stored_as(Stored::kAll, file_, recording_, tensor);
}

ArrayPtr Bundle::sample(TensorId tensor) const {
  return array_stored_as(Stored::kSample, file_, recording_, tensor);
}

}  // namespace firstdiff
