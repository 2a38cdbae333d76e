// Makes the manifest while its recording grows, so that little is left to do at the end.
#pragma once

#include <array>

#include "formats/bundle/dataset_layout.h"
#include "formats/bundle/manifest.h"
#include "formats/core/recording_checks.h"

namespace firstdiff {

using Frames = std::vector<std::vector<std::byte>>;

struct EncodedManifest {
  DatasetLayout layout;
  Frames frames;  ///< One for each chunk.
};

/// What it writes is within the limits, so parse_manifest() accepts it.
class ManifestWriter {
 public:
  explicit ManifestWriter(const ManifestLimits& limits = {}) : limits_(limits) {}

  void add_dataset(const std::string& name, DatasetEntry entry);

  /// Encodes the items that were added to the recording since the last call. Before it keeps them,
  /// it calls make_room() with the most that they add to stored_bytes(). If anything throws, none
  /// is kept. It fails a little before the limits, so that finish() still has room.
  void describe(const Recording& recording, const std::function<void(int64_t)>& make_room);

  /// Encodes all items afresh. If that throws, the earlier text stays.
  void describe_again(const Recording& recording, const std::function<void(int64_t)>& make_room);

  /// How many items have been encoded. Those items must not change.
  [[nodiscard]] ItemCounts described() const;

  /// An upper bound on the bytes that the encoded items take in the file.
  [[nodiscard]] int64_t stored_bytes() const;

  EncodedManifest finish(const Recording& recording);

 private:
  /// The text between a list's brackets.
  struct List {
    Frames frames;  ///< The whole chunks, compressed.
    std::string tail;
    int64_t items = 0;
  };
  enum ListName {
    kDatasets,
    kStorages,
    kTensors,
    kSources,
    kLayers,
    kTensorRecords,
    kLayerRecords,
    kResults,
    kListCount
  };
  struct Addition;

  [[nodiscard]] Addition addition_for(const Recording& recording) const;
  void check_limits(const Addition& addition, int64_t percent) const;
  void append(const Addition& addition);
  void compress_whole_chunks(List& list);

  ManifestLimits limits_;
  ChunkEncoder encoder_{ChunkContent::kText};
  DatasetEntries datasets_;
  std::vector<std::string> undescribed_;  ///< The keys of `datasets_` that are not encoded yet.
  std::array<List, kListCount> lists_;
  int64_t bytes_ = 0;
  int64_t values_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace firstdiff
