// Decides how much of each tensor goes into a bundle, and writes each distinct one once.
#pragma once

#include <map>

#include "capture/run/transfer.h"

namespace firstdiff {

/// Only this many failing layers store evidence, so that a thoroughly wrong model stays small.
constexpr int kLayersWithEvidence = 3;

class TensorWriter {
 public:
  /// Takes a label, the values and a base, and returns the dataset, as BundleWriter::write() does.
  using DatasetWriter =
      std::function<std::string(const std::string&, const Packed&, const std::string&)>;

  explicit TensorWriter(DatasetWriter write) : write_(std::move(write)) {}
  TensorWriter(BundleWriter& writer, Transfer& transfer);

  /// A tensor no larger than a sample is kept whole instead. This starts no kernel, so it may run
  /// on another thread while the referee works.
  TensorRecord keep(const std::string& name, const Packed& values, std::vector<uint64_t> digests,
                    Stored wanted);

  /// Like keep() with Stored::kSample, for a tensor whose sample has been taken already.
  TensorRecord keep_sample(const std::string& name, const TensorType& type, ViewSummary summary);

  /// For host values that overwrote `before`, whose combined digest is `digest_before`. If `before`
  /// was stored and little has changed, this stores only the changes, which keep() then refers to.
  void keep_changes(const std::string& name, const Packed& values, uint64_t digest,
                    const Packed& before, uint64_t digest_before);

 private:
  struct Patches {
    int64_t count = 0;
    int64_t bytes = 0;
  };

  DatasetWriter write_;
  std::map<std::pair<uint64_t, Shape>, std::string> datasets_;  ///< The datasets of whole tensors.
  std::map<std::string, Patches> patches_;  ///< The patches it takes to rebuild each dataset.
};

}  // namespace firstdiff
