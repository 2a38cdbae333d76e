// The plain facts about one output's errors. Each is gathered when an explanation first asks for
// it, so a healthy output costs one scan.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "kernels/referee/evidence/circumstances.h"
#include "kernels/referee/evidence/prediction.h"
#include "kernels/referee/evidence/probe.h"
#include "kernels/referee/evidence/survey.h"

namespace firstdiff {

/// The fast referee's result does not hold up on the CPU, element by element.
struct Unconfirmed : std::exception {};

/// Judges every element. `failures` is as in Invocation. Throws Unconfirmed.
Tally scan_output(Device& device, const Plan& plan, const Call& call, int output,
                  const Arithmetic& arithmetic, uint32_t* failures, bool tiles);

/// The finite errors of elements from all over the output, recomputed on the CPU.
struct ErrorSample {
  static constexpr int64_t kSize = 48;

  std::vector<Place> places;
  std::vector<double> references;
  std::vector<double> errors;
  std::vector<double> biases;
  /// Without repeats of one right value: among equal sums, any error looks like a pattern.
  std::vector<JudgedElement> distinct;
};

/// The elements that fail the closest scan.
struct Failures {
  Survey survey;
  std::vector<JudgedElement> first;
  std::vector<JudgedElement> spread;  ///< A few finite ones from all over.
};

class Evidence {
 public:
  /// Without `tiles`, products are judged by their plain definition.
  Evidence(const Circumstances& layer, bool tiles);

  [[nodiscard]] const Circumstances& layer() const { return layer_; }
  [[nodiscard]] Probe& probe() { return probe_; }

  [[nodiscard]] Scan scan(const Prediction& prediction) const;

  /// Takes the scan of a permitted prediction, if it leaves fewer elements unexplained.
  void keep_if_closer(const Scan& scan);
  [[nodiscard]] bool has_scan() const { return closest_.has_value(); }
  [[nodiscard]] const Scan& closest() const { return closest_.value(); }
  [[nodiscard]] const Scan& closest_tight() const { return closest_tight_.value(); }

  /// `rank` is one of a scan's extremes.
  [[nodiscard]] Place place_of(uint64_t rank) const;
  Probe::Result element(uint64_t rank, const Arithmetic& arithmetic);

  /// Up to `count` elements from all over the output.
  std::vector<Probe::Result> elements(int64_t count, const Arithmetic& arithmetic);

  const ErrorSample& sample();

  /// Costs another scan.
  const Failures& failures();
  [[nodiscard]] bool has_failures() const { return failures_.has_value(); }

  /// The layer's value for each channel, or empty.
  [[nodiscard]] std::vector<double> bias() const;

 private:
  std::vector<JudgedElement> failing_among(const std::vector<int64_t>& positions);

  const Circumstances& layer_;
  bool tiles_;
  Probe probe_;
  std::optional<Scan> closest_;
  std::optional<Scan> closest_tight_;
  std::optional<ErrorSample> sample_;
  std::optional<Failures> failures_;
};

}  // namespace firstdiff
