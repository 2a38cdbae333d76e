// Decides how much of each tensor goes into a bundle, and writes each distinct one once.
#pragma once

#include <map>

#include "capture/transfer.h"

namespace firstdiff {

/// Later failures keep no operands, so that a model that is wrong throughout stays small.
constexpr int kLayersWithEvidence = 3;

class TensorKeeper {
 public:
  TensorKeeper(BundleWriter& writer, Transfer& transfer) : writer_(writer), transfer_(transfer) {}

  /// A tensor no larger than a sample is kept whole instead. This starts no kernel, so it may run
  /// on another thread while the referee works.
  TensorRecord keep(const std::string& name, const Packed& values, std::vector<uint64_t> digests,
                    Stored wanted);

 private:
  std::string write_sample(const std::string& name, const Packed& values);

  BundleWriter& writer_;
  Transfer& transfer_;
  std::map<std::pair<uint64_t, Shape>, std::string> datasets_;  ///< Of whole tensors.
};

}  // namespace firstdiff
