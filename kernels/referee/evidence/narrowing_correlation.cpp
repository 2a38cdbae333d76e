#include "kernels/referee/evidence/narrowing_correlation.h"

#include <set>

#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

constexpr double kLeastShare = 1.0 / 8;

/// Distances from the true result, in units of the error that is allowed around the emulation.
struct Departure {
  double error = 0;
  double shift = 0;
};

Departure departure_of(const Recomputer::Result& sampled) {
  const JudgedElement& element = sampled.element;
  const double shift = sampled.emulated - element.reference;
  const double unit = element.allowed - magnitude(shift);
  return {(element.value - element.reference) / unit, shift / unit};
}

void add_to(NarrowingCorrelation& sums, double error, double shift) {
  sums.nearer_the_truth += magnitude(error - shift) > 2 * magnitude(error) ? 1 : -1;
  sums.nearer_the_emulation += 4 * magnitude(error - shift) < magnitude(error) ? 1 : -1;
  sums.unexplained += magnitude(error - shift);
  sums.overlap += error * shift;
  sums.variance += math::square(error * shift);
  sums.errors += error * error;
  sums.shifts += shift * shift;
}

}  // namespace

bool NarrowingCorrelation::rules_out_a_share() const {
  return overlap + 3.5 * math::sqrt(variance) < kLeastShare * shifts;
}

bool NarrowingCorrelation::is_nearer_to_none() const { return overlap < kLeastShare / 2 * shifts; }

// Unrelated errors pass 5 standard deviations less than once in a million times.
bool NarrowingCorrelation::shows_a_share() const {
  return overlap > 5 * math::sqrt(variance) && !is_nearer_to_none() && !is_swamped();
}

bool NarrowingCorrelation::is_unrelated() const {
  const double deviation = math::sqrt(variance);
  return overlap + 3.5 * deviation < shifts && overlap < 3 * deviation;
}

bool NarrowingCorrelation::is_swamped() const { return errors > 4 * shifts; }

NarrowingCorrelation correlation_of(std::span<const Recomputer::Result> sample) {
  NarrowingCorrelation sums;
  for (const Recomputer::Result& sampled : sample) {
    const auto [error, shift] = departure_of(sampled);
    if (is_finite(error * shift)) add_to(sums, error, shift);
  }
  return sums;
}

NarrowingCorrelation independent_correlation_of(std::span<const Recomputer::Result> sample) {
  std::vector<Departure> distinct;
  std::set<double> references;
  Departure total;
  for (const Recomputer::Result& sampled : sample) {
    const auto [error, shift] = departure_of(sampled);
    if (!is_finite(error * shift) || !references.insert(sampled.element.reference).second) continue;
    distinct.push_back({error, shift});
    total = {total.error + error, total.shift + shift};
  }
  NarrowingCorrelation sums;
  const auto count = static_cast<double>(distinct.size());
  for (const auto& [error, shift] : distinct)
    add_to(sums, error - total.error / count, shift - total.shift / count);
  return sums;
}

}  // namespace firstdiff
