// One output of a layer, as far as each side knows it.
#pragma once

#include <map>
#include <optional>

#include "compare/result/report.h"
#include "formats/bundle/bundle.h"
#include "kernels/reference/difference.h"

namespace firstdiff {

struct KnownValues {
  TensorType type;
  std::vector<uint64_t> digests;
  const Array* all = nullptr;  ///< Borrowed; null if the side does not have them.
  const Array* sample = nullptr;
};

/// Keeps a bundle's arrays open for a KnownValues. The tensor must have a record.
class BundleValues {
 public:
  BundleValues(const Bundle& bundle, TensorId tensor);
  [[nodiscard]] const KnownValues& known() const { return known_; }

 private:
  ArrayPtr all_;
  ArrayPtr sample_;
  KnownValues known_;
};

struct OutputPair {
  int64_t output = 0;  ///< A position in Layer::outputs.
  KnownValues capture;
  KnownValues replay;
  std::optional<Difference> difference;  ///< If the bits differ and both sides have all values.

  [[nodiscard]] bool same_bits() const {
    return capture.type == replay.type && capture.digests == replay.digests;
  }

  /// Both sides' values at a position. A side may borrow its value from an identical chunk.
  [[nodiscard]] ElementReport element(int64_t position) const;

  /// Empty if the sides' values cannot be compared.
  [[nodiscard]] std::optional<TensorDifference> summary() const;
};

/// Collects the differences of the model's final outputs as their layers go by.
class FinalOutputs {
 public:
  explicit FinalOutputs(const Recording& recording);

  [[nodiscard]] bool makes_one(const Layer& layer) const;
  void take(const Layer& layer, const std::vector<OutputPair>& pairs);
  [[nodiscard]] const std::vector<OutputReport>& reports() const { return reports_; }

 private:
  std::multimap<TensorId, size_t> places_;
  std::vector<OutputReport> reports_;
};

/// Compares two arrays chunk by chunk, on all cores.
Difference streamed_difference(const Array& a, const Array& b);

}  // namespace firstdiff
