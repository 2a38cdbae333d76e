// A bundle's HDF5 file, open for reading.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "formats/bundle/chunked_dataset.h"
#include "formats/bundle/file_driver.h"
#include "formats/bundle/manifest.h"

namespace firstdiff {

/// Several threads may use it at once. Every error names the file.
class OpenedBundleFile {
 public:
  /// Throws unless the file is a bundle of a known version, with none but hard links, or a zip file
  /// with one such bundle in it.
  explicit OpenedBundleFile(const std::filesystem::path& path);
  OpenedBundleFile(const OpenedBundleFile&) = delete;
  OpenedBundleFile& operator=(const OpenedBundleFile&) = delete;
  ~OpenedBundleFile() = default;

  [[nodiscard]] Manifest read_manifest() const;

  /// Throws unless the dataset is as its entry says, and has all its chunks.
  void check_dataset(const std::string& name, const DatasetEntry& entry) const;

  /// The result must not outlive this file.
  [[nodiscard]] std::unique_ptr<ChunkedDataset> open_dataset(const std::string& name,
                                                             const DatasetEntry& entry) const;

  /// Fills `values` with a whole chunk, less its padding, and verifies it.
  void read_chunk(const ChunkedDataset& dataset, const std::string& name, const DatasetEntry& entry,
                  int64_t chunk, std::span<std::byte> values) const;

 private:
  struct Workspace {
    ChunkDecoder decoder;
    std::vector<std::byte> frame;
  };
  struct Closer {
    void operator()(H5::H5File* file) const;
  };

  void open_descriptor(const std::filesystem::path& path);
  [[nodiscard]] std::string read_start() const;
  void open_hdf5();
  [[nodiscard]] int64_t checked_version() const;
  void check_links() const;
  /// Checks the manifest as far as that is possible without decoding it. Call it within
  /// with_hdf5().
  DatasetLayout open_manifest(ChunkedDataset& dataset) const;
  /// HDF5 only locates the frame. It is read outside the lock, so several threads can read at once.
  std::span<const std::byte> read_frame(const ChunkedDataset& dataset, int64_t chunk,
                                        std::vector<std::byte>& buffer) const;
  [[nodiscard]] std::unique_ptr<Workspace> borrow_workspace() const;

  /// Runs `reading`, and reports its errors as damage to `part`.
  void report_as_damage(const std::string& part, const std::function<void()>& reading) const;
  /// Does the same within with_hdf5().
  void read_with_hdf5(const std::string& part, const std::function<void()>& calls) const;

  std::string name_;  ///< The file's name for errors, in quotes.
  DriverFile input_;
  int64_t version_ = 0;
  std::unique_ptr<H5::H5File, Closer> file_;
  mutable std::mutex workspaces_mutex_;
  mutable std::vector<std::unique_ptr<Workspace>>
      idle_workspaces_;  ///< At most one per reading thread.
};

}  // namespace firstdiff
