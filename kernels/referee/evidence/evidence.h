// The plain facts about one output's errors. Each is gathered when an explanation first asks for
// it, so a healthy output costs one scan.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "kernels/referee/evidence/failure_summary.h"
#include "kernels/referee/evidence/layer_facts.h"
#include "kernels/referee/evidence/prediction.h"
#include "kernels/referee/evidence/recomputer.h"

namespace firstdiff {

/// Recomputing single elements on the CPU contradicts the scan of the whole output.
struct UnconfirmedScan : std::exception {};

/// Judges every element. `failures` is as in Invocation. Throws UnconfirmedScan.
ErrorStatistics scan_output(Device& device, const Plan& plan, const Call& call, int output,
                            const Arithmetic& arithmetic, uint32_t* failures, bool tiles);

/// The finite errors of elements from all over the output, recomputed on the CPU.
struct ErrorSample {
  static constexpr int64_t kSize = 48;

  std::vector<Place> places;
  std::vector<double> references;
  std::vector<double> errors;
  std::vector<double> biases;
  /// The elements without repeated references: among equal sums, any error looks like a pattern.
  std::vector<JudgedElement> distinct;
};

/// The elements that fail the closest scan.
struct Failures {
  FailureSummary summary;
  std::vector<JudgedElement> first;
  std::vector<JudgedElement> spread;  ///< A few finite ones from all over.
};

class Evidence {
 public:
  /// Without `tiles`, products are judged by their plain definition.
  Evidence(const LayerFacts& layer, bool tiles);

  [[nodiscard]] const LayerFacts& layer() const { return layer_; }
  [[nodiscard]] Recomputer& recomputer() { return recomputer_; }

  [[nodiscard]] Scan scan(const Prediction& prediction) const;

  /// Keeps the scan of a permitted prediction, if it leaves fewer elements unexplained.
  void keep_if_closer(const Scan& scan);
  void forget_scans();
  [[nodiscard]] bool has_scan() const { return closest_.has_value(); }
  [[nodiscard]] const Scan& closest() const { return closest_.value(); }
  [[nodiscard]] const Scan& closest_tight() const { return closest_tight_.value(); }

  /// `rank` is one of a scan's extremes.
  [[nodiscard]] Place place_of(uint64_t rank) const;
  Recomputer::Result element(uint64_t rank, const Arithmetic& arithmetic);

  /// Up to `count` elements from all over the output.
  std::vector<Recomputer::Result> elements(int64_t count, const Arithmetic& arithmetic);

  const ErrorSample& sample();

  /// The first call costs another scan.
  const Failures& failures();
  [[nodiscard]] bool has_failures() const { return failures_.has_value(); }

  /// The layer's bias for each channel, or empty.
  [[nodiscard]] std::vector<double> bias() const;

 private:
  std::vector<JudgedElement> failing_among(const std::vector<int64_t>& positions);

  const LayerFacts& layer_;
  bool tiles_;
  Recomputer recomputer_;
  std::optional<Scan> closest_;
  std::optional<Scan> closest_tight_;
  std::optional<ErrorSample> sample_;
  std::optional<Failures> failures_;
};

}  // namespace firstdiff
