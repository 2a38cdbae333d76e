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

/// Its results are within the limits, so parse_manifest() takes them.
class ManifestWriter {
 public:
  explicit ManifestWriter(const ManifestLimits& limits = {}) : limits_(limits) {}

  void add_dataset(const std::string& name, DatasetEntry entry);

  /// Takes what the recording's lists have gained, after calling make_room() with the most that
  /// this adds to stored_bytes(). If anything throws, nothing was taken. It stops short of the
  /// limits, to leave finish() room.
  void describe(const Recording& recording, const std::function<void(int64_t)>& make_room);

  /// What has been taken. It must not change.
  [[nodiscard]] ItemCounts described() const;

  /// The most that this takes in the file.
  [[nodiscard]] int64_t stored_bytes() const;

  EncodedManifest finish(const Recording& recording);

 private:
  /// The text between a list's brackets.
  struct List {
    Frames frames;  ///< Of its whole chunks.
    std::string tail;
    int64_t items = 0;
  };
  enum ListName { kDatasets, kStorages, kTensors, kSources, kLayers, kValues, kRecords, kLists };
  struct Addition;

  [[nodiscard]] Addition addition_for(const Recording& recording) const;
  void check_limits(const Addition& addition, int64_t percent) const;
  void append(const Addition& addition);
  void compress_whole_chunks(List& list);

  ManifestLimits limits_;
  ChunkEncoder encoder_{ChunkContent::kText};
  DatasetEntries datasets_;
  std::vector<std::string> undescribed_;  ///< Of `datasets_`.
  std::array<List, kLists> lists_;
  int64_t bytes_ = 0;
  int64_t values_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace firstdiff
