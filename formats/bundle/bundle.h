// Reading and writing bundles. docs/reference/bundle-format.md describes the file.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "formats/core/array.h"
#include "formats/core/recording_checks.h"

namespace firstdiff {

constexpr int64_t kBundleVersion = 2;

/// Returns `size` row-major bytes from `offset` on. It is called from parallel_for(), and the bytes
/// must stay valid until the next call with the same slot.
using ChunkSource =
    std::function<std::span<const std::byte>(int64_t offset, int64_t size, int slot)>;

/// The name that a BundleWriter gives to the values that it writes after `count` others.
std::string dataset_name(int64_t count);

/// With kReservedAhead, a BundleWriter reserves before each write the disk space that finish() will
/// need. A full disk then fails only that write, and what came before it can still be finished.
enum class DiskSpace { kAsNeeded, kReservedAhead };

/// Writes values as they come and the recording last, so the graph need not be known beforehand.
/// The file at `path` is created or truncated, and is no bundle until finish() has returned: write
/// through a PendingFile.
class BundleWriter {
 public:
  explicit BundleWriter(const std::filesystem::path& path,
                        DiskSpace disk_space = DiskSpace::kAsNeeded);
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;
  ~BundleWriter();

  /// Compresses the values on all cores, and returns the name for TensorRecord::dataset. `label`
  /// (the tensor's name) and the shape become attributes, for people who browse the file. With a
  /// `base`, the values are a patch to that dataset (bundle/patch.h).
  std::string write(const std::string& label, const TensorType& type, const ChunkSource& source,
                    const std::string& base = "");
  std::string write(const std::string& label, const Array& array);

  /// Checks and encodes the items that were added to the recording since the last call. They must
  /// not change afterwards. If it throws, for example at a limit of the format, finish() still
  /// accepts the recording with the counts of described().
  void describe(const Recording& recording);
  [[nodiscard]] ItemCounts described() const;
  /// As describe(), after items have changed all the same. It encodes them all again.
  void describe_again(const Recording& recording);

  /// Makes write() throw from now on, even in the middle of a tensor. Any thread may call it.
  void interrupt();

  void finish(const Recording& recording);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// An open bundle. Its recording is checked: the graph is valid, there is a record per tensor and
/// layer, and every count, place and dataset agrees with the graph.
class Bundle {
 public:
  explicit Bundle(const std::filesystem::path& path);

  [[nodiscard]] const Recording& recording() const { return recording_; }
  Recording& recording() { return recording_; }

  /// All values of a tensor, or null if they are not stored. A damaged chunk throws when read.
  [[nodiscard]] ArrayPtr values(TensorId tensor) const;

  /// The kSampleSize sampled values, or null unless the tensor is stored as a sample.
  [[nodiscard]] ArrayPtr sample(TensorId tensor) const;

  /// Makes values() return these for a source that was left out.
  void supply(TensorId tensor, ArrayPtr values) { supplied_[tensor] = std::move(values); }

  struct File;

 private:
  std::shared_ptr<const File> file_;
  Recording recording_;
  std::map<TensorId, ArrayPtr> supplied_;
};

}  // namespace firstdiff
