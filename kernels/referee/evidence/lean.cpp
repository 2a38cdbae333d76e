#include "kernels/referee/evidence/lean.h"

#include <set>

#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

constexpr double kLeastShare = 1.0 / 8;

/// In units of the error that is allowed around the emulation.
struct Departure {
  double error = 0;
  double shift = 0;
};

Departure departure_of(const Probe::Result& sampled) {
  const JudgedElement& element = sampled.element;
  const double shift = sampled.emulated - element.reference;
  const double unit = element.allowed - magnitude(shift);
  return {(element.value - element.reference) / unit, shift / unit};
}

void add_to(Lean& lean, double error, double shift) {
  lean.nearer_the_truth += magnitude(error - shift) > 2 * magnitude(error) ? 1 : -1;
  lean.nearer_the_emulation += 4 * magnitude(error - shift) < magnitude(error) ? 1 : -1;
  lean.unexplained += magnitude(error - shift);
  lean.overlap += error * shift;
  lean.variance += math::square(error * shift);
  lean.errors += error * error;
  lean.shifts += shift * shift;
}

}  // namespace

bool Lean::rules_out_a_share() const {
  return overlap + 3.5 * math::sqrt(variance) < kLeastShare * shifts;
}

bool Lean::is_nearer_to_none() const { return overlap < kLeastShare / 2 * shifts; }

// Unrelated errors pass 5 standard deviations less than once in a million times.
bool Lean::shows_a_share() const {
  return overlap > 5 * math::sqrt(variance) && !is_nearer_to_none() && !is_swamped();
}

bool Lean::is_unrelated() const {
  const double deviation = math::sqrt(variance);
  return overlap + 3.5 * deviation < shifts && overlap < 3 * deviation;
}

bool Lean::is_swamped() const { return errors > 4 * shifts; }

Lean lean_of(std::span<const Probe::Result> sample) {
  Lean lean;
  for (const Probe::Result& sampled : sample) {
    const auto [error, shift] = departure_of(sampled);
    if (is_finite(error * shift)) add_to(lean, error, shift);
  }
  return lean;
}

Lean independent_lean_of(std::span<const Probe::Result> sample) {
  std::vector<Departure> distinct;
  std::set<double> references;
  Departure total;
  for (const Probe::Result& sampled : sample) {
    const auto [error, shift] = departure_of(sampled);
    if (!is_finite(error * shift) || !references.insert(sampled.element.reference).second) continue;
    distinct.push_back({error, shift});
    total = {total.error + error, total.shift + shift};
  }
  Lean lean;
  const auto count = static_cast<double>(distinct.size());
  for (const auto& [error, shift] : distinct)
    add_to(lean, error - total.error / count, shift - total.shift / count);
  return lean;
}

}  // namespace firstdiff
