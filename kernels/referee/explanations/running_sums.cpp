#include "kernels/referee/explanations/running_sums.h"

#include <algorithm>
#include <numeric>

#include "kernels/referee/explanations/missing_terms.h"
#include "kernels/referee/explanations/noise.h"

namespace firstdiff {
namespace {

constexpr const char* kTooAccurate = "too few elements are off for such a sum";

double total_size(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [](double sum, double x) { return sum + magnitude(x); });
}

/// The sampled elements that are not their reference rounded, if there are many. Even a sum that is
/// rounded just twice is off in a quarter of its elements.
std::vector<Place> places_if_many_are_off(const ErrorSample& sample, const FloatFormat& format) {
  const size_t count = sample.errors.size();
  std::vector<Place> off;
  for (size_t i = 0; i < count; ++i) {
    if (magnitude(sample.errors[i]) > format.spacing(sample.references[i]) / 2)
      off.push_back(sample.places[i]);
  }
  if (off.size() < std::min<size_t>(count, 2) || 8 * off.size() < count) return {};
  return off;
}

Arithmetic rounding_each_term(Arithmetic arithmetic) {
  arithmetic.trace.rounds_every = 1;
  arithmetic.thorough = false;
  return arithmetic;
}

/// The errors that the referee's own running sums have in the sample, which is not empty.
std::vector<double> running_errors(Evidence& evidence, Arithmetic arithmetic) {
  const ErrorSample& sample = evidence.sample();
  std::vector<double> errors;
  if (sample.distinct.size() > 1) {
    for (const Recomputer::Result& emulated : evidence.recomputer().at(sample.places, arithmetic))
      errors.push_back(emulated.element.reference - sample.references[errors.size()]);
    return errors;
  }
  const auto first_error = [&] {
    return evidence.recomputer().at(sample.places.front(), arithmetic).element.reference -
           sample.references.front();
  };
  // Equal sums are a single observation. Equal terms round up at one spacing and down at the next,
  // so one long sum may be nearly right by luck. Shorter sums, as threads make, are tried too.
  double worst = first_error();
  for (int32_t& run = arithmetic.trace.run_length = 8; run <= 4096; run *= 2) {
    const double error = first_error();
    if (magnitude(error) > magnitude(worst)) worst = error;
  }
  errors.assign(sample.places.size(), worst);
  return errors;
}

}  // namespace

Arithmetic summing_in(Arithmetic arithmetic, const FloatFormat& format) {
  arithmetic.compute = format;
  arithmetic.truncating = false;
  return arithmetic;
}

Predictions forbidden_accumulations(const LayerFacts& layer) {
  Predictions all;
  for (const auto& [name, format] : layer.forbidden_half_formats()) {
    Arithmetic half = summing_in(in_narrower_format(layer, format), format);
    // Several threads' 16-bit sums may be added up in a wider gradient.
    if (layer.is_half_gradient()) half.result = layer.strict().result;
    all.push_back({.arithmetic = half,
                   .precision = text("{} accumulation", name),
                   .variant = name,
                   .permitted = false});
  }
  return all;
}

Objection test_like_running_sum(Evidence& evidence, const Prediction& prediction) {
  const Arithmetic& arithmetic = prediction.arithmetic;
  const ErrorSample& sample = evidence.sample();
  if (places_if_many_are_off(sample, arithmetic.result).empty()) return kTooAccurate;
  const std::vector<double> running = running_errors(evidence, rounding_each_term(arithmetic));
  const double expected = total_size(running);
  const double found = total_size(sample.errors);
  const double most = 2 + 16 / static_cast<double>(running.size());  // A small sample says less.
  const bool alike = found <= expected * most && found >= expected / 1024;
  if (!alike) return text("the errors are {:.2g} times those of such a sum", found / expected);
  // A sum whose terms have one sign stalls, which looks like a common factor.
  const double stall = 2 * magnitude(common_slope(running, sample.references));
  const Objection pattern = test_for_pattern(evidence, arithmetic, stall);
  return pattern.empty() ? test_for_missing_terms(evidence) : pattern;
}

Objection test_equal_to_running_sum(Evidence& evidence, const Prediction& prediction) {
  Arithmetic arithmetic = rounding_each_term(prediction.arithmetic);
  const std::vector<Place> off = places_if_many_are_off(evidence.sample(), arithmetic.result);
  if (off.empty()) return kTooAccurate;
  for (int32_t& group = arithmetic.trace.rounds_every; group <= 32; group *= 2) {
    size_t unequal = 0;
    for (size_t i = 0; i < off.size() && 4 * unequal <= off.size(); ++i) {
      const JudgedElement emulated = evidence.recomputer().at(off[i], arithmetic).element;
      unequal += emulated.value == round_to(arithmetic.result, emulated.reference) ? 0 : 1;
    }
    if (4 * unequal <= off.size()) return "";
  }
  return "such a sum gives other bits";
}

}  // namespace firstdiff
