#include "kernels/referee/explanations/noise.h"

#include <algorithm>
#include <numeric>

namespace firstdiff {
namespace {

constexpr int kWithinBounds = kOctavesBelowSlack * kBinsPerOctave + 1;
constexpr const char* kFewAreOff = "too few elements are off for another algorithm";

double inner(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

// In noise the pattern explains about 1 / n of the errors, so a small sample needs a higher share.
double common_slope(const std::vector<double>& errors, const std::vector<double>& pattern) {
  const double overlap = inner(errors, pattern);
  const double size = inner(pattern, pattern);
  const double share = std::ssize(errors) < 3 * kFewestErrors ? 0.97 : 0.6;
  return size > 0 && overlap / size * overlap >= share * inner(errors, errors) ? overlap / size : 0;
}

Objection test_for_pattern(Evidence& evidence, const Arithmetic& arithmetic, double stall) {
  const ErrorSample& sample = evidence.sample();
  const double slope = common_slope(sample.errors, sample.references);
  const bool enough = std::ssize(sample.errors) >= kFewestErrors;
  // Truncated factors shrink every product, and equal elements all round the same way.
  const double narrowed = arithmetic.narrowing ? arithmetic.narrowing.format.roundoff() : 0;
  const double expected =
      4 * (arithmetic.operand_roundoff + arithmetic.transform.roundoff + narrowed) +
      2 * arithmetic.result.roundoff() + 0x1p-13 + stall;
  if (magnitude(slope) >= 0.999 || (enough && magnitude(slope) > expected))
    return text("the output is {:.4g} times the right one", 1 + slope);
  if (enough && magnitude(magnitude(common_slope(sample.errors, sample.biases)) - 1) < 0.25)
    return "the errors follow the bias";
  return "";
}

Objection test_noise(Evidence& evidence, const Prediction& prediction) {
  // When terms cancel, a narrow result may be pure error, such as 0 or a multiple of the right one.
  if (evidence.layer().plan().cancels && prediction.arithmetic.result.is_narrow()) return "";
  return test_for_pattern(evidence, prediction.arithmetic);
}

ErrorSpread::ErrorSpread(const ErrorStatistics& statistics)
    : all(std::accumulate(statistics.histogram.begin(),
                          statistics.histogram.begin() + kWithinBounds, uint64_t{0})),
      off(all - statistics.histogram[0]) {
  uint64_t below = 0;
  for (int bin = 1; bin < kWithinBounds; ++bin) {
    if (4 * below < off) lower_quartile = bin;
    if (4 * below < 3 * off) upper_quartile = bin;
    if (statistics.histogram[bin] > 0) top = bin;
    below += statistics.histogram[bin];
  }
}

Objection test_distribution(const ErrorSpread& spread, int headroom) {
  if (spread.all > 0 && spread.off < std::min<uint64_t>(kFewestErrors, spread.all / 2 + 1))
    return kFewAreOff;
  // Rounding errors lie well below the bound, which leaves room for their tail.
  if (spread.upper_quartile >= kWithinBounds - headroom * kBinsPerOctave)
    return "the errors crowd its bounds";
  return "";
}

Objection test_progress(const Scan& scan, const Scan& before) {
  if (2 * scan.failing() < before.failing()) return "";
  return text("its bounds still leave out {}", count_text(scan.failing(), "element"));
}

Objection test_errors_widespread(Evidence& evidence, const Scan& scan) {
  const Arithmetic& arithmetic = scan.prediction.arithmetic;
  const ErrorSpread spread(scan.statistics);
  Objection objection = test_progress(scan, evidence.closest());
  if (objection.empty()) objection = test_distribution(spread, 0);
  if (!objection.empty()) return objection;
  const bool direct = arithmetic.transform.spread == Spread::kNone;
  // Float32 noise exceeds a 16-bit output's own rounding in 1% of the elements at most.
  if (direct && arithmetic.result.is_narrow() && spread.few_are_off()) return kFewAreOff;
  const bool uneven = !direct && evidence.closest().failing() > 2;
  return spread.tail() <= (uneven ? ErrorSpread::kLongestUnevenTail : ErrorSpread::kLongestTail)
             ? ""
             : kFewStandOut;
}

}  // namespace firstdiff
