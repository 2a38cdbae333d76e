#include "kernels/referee/residue.h"

#include <algorithm>
#include <numeric>

#include "kernels/invocation.h"
#include "kernels/referee/corners.h"
#include "kernels/referee/lean.h"

namespace firstdiff {
namespace {

constexpr int64_t kResidueSample = 48;
constexpr int64_t kLargestSample = 768;

/// Fewer errors than this show no pattern.
constexpr int64_t kFewestErrors = 8;

double inner(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double total_size(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [](double sum, double x) { return sum + magnitude(x); });
}

/// The factor by which `errors` follow `pattern`, or 0 unless that accounts for most of them. Noise
/// leaves a share of about 1 / n, and a small sample must be explained almost wholly.
double common_slope(const std::vector<double>& errors, const std::vector<double>& pattern) {
  const double overlap = inner(errors, pattern);
  const double size = inner(pattern, pattern);
  const double share = std::ssize(errors) < 3 * kFewestErrors ? 0.97 : 0.6;
  return size > 0 && overlap / size * overlap >= share * inner(errors, errors) ? overlap / size : 0;
}

constexpr int kWithinBounds = kOctavesBelowSlack * kBinsPerOctave + 1;

/// The elements within bounds whose error is more than the output's own rounding.
uint64_t count_off(const Tally& tally) {
  return std::accumulate(tally.histogram.begin() + 1, tally.histogram.begin() + kWithinBounds,
                         uint64_t{0});
}

bool few_are_off(const Tally& tally) {
  return count_off(tally) < (count_off(tally) + tally.histogram[0]) / 32;
}

}  // namespace

bool Residue::are_general(const Tally& tally, const Hypothesis& hypothesis, int64_t outliers) {
  const Arithmetic& arithmetic = hypothesis.arithmetic;
  const auto& bins = tally.histogram;
  const uint64_t count = count_off(tally);
  const uint64_t all = count + bins[0];
  if (count < std::min<uint64_t>(kFewestErrors, all / 2 + 1)) return all == 0;
  // Float32 noise peeps out from under a 16-bit output's own rounding in 1% of elements at most.
  if (arithmetic.result.digits < 24 && arithmetic.spread == Spread::kNone && few_are_off(tally))
    return false;
  if (is_too_exact_for(arithmetic, tally)) return false;
  int lower_quartile = 0;
  int quartile = 0;
  int top = 0;
  uint64_t below = 0;
  for (int bin = 1; bin < kWithinBounds; ++bin) {
    if (4 * below < count) lower_quartile = bin;
    if (4 * below < 3 * count) quartile = bin;
    if (bins[bin] > 0) top = bin;
    below += bins[bin];
  }
  // Honest errors do not crowd the bound, which leaves room for their tail.
  if (quartile >= kWithinBounds - hypothesis.headroom * kBinsPerOctave) return false;
  // Normal errors reach 6 times their upper quartile, and Winograd's vary further across a tile.
  // Uneven data spreads them more still, but then never in just one or two elements.
  if (arithmetic.spread == Spread::kNone || outliers <= 2) return top - quartile <= 22;
  if (top - quartile <= 30) return true;
  // A spike raises the bounds of tiles that it does not reach. On top of the corners, that widens
  // the whole distribution, so the tail is held against its middle half: 22 bins are 3 times that
  // of normal errors. A fault could widen it too, but would not follow the tiles.
  return hypothesis.has_corners && top - quartile <= 3 * (quartile - lower_quartile) &&
         errors_show_corners(probe_, result_, output_, arithmetic);
}

Residue::Residue(Probe& probe, const View& result, int output, std::vector<double> bias)
    : probe_(probe), output_(output), result_(result) {
  const Operand y = operand_of(result);
  for (const Probe::Result& sampled :
       probe.at(spread_places(output, y.size, kResidueSample), plain_arithmetic(y.dtype))) {
    const JudgedElement& element = sampled.element;
    const Place& place = element.place;
    if (!is_finite(element.value - element.reference)) continue;
    if (std::count(references_.begin(), references_.end(), element.reference) == 0)
      distinct_.push_back(element);
    places_.push_back(place);
    references_.push_back(element.reference);
    errors_.push_back(element.value - element.reference);
    const bool biased = y.rank > 1 && std::ssize(bias) == y.shape[1];
    biases_.push_back(biased ? bias[y.index_of(place.position)[1]] : 0);
  }
}

std::vector<double> Residue::running_errors(Arithmetic arithmetic) {
  arithmetic.rounds_sums = true;
  arithmetic.thorough = false;
  std::vector<double> errors;
  if (references_.empty() || std::count(references_.begin(), references_.end(),
                                        references_.front()) < std::ssize(references_)) {
    for (const Probe::Result& emulated : probe_.at(places_, arithmetic))
      errors.push_back(emulated.element.reference - references_[errors.size()]);
    return errors;
  }
  const auto first_error = [&] {
    return probe_.at(places_.front(), arithmetic).element.reference - references_.front();
  };
  // Equal sums are one observation. Equal terms round up at one spacing and down at the next, so
  // one long sum may be nearly right by luck where several threads' shorter ones are not.
  double worst = first_error();
  for (arithmetic.run_length = 8; arithmetic.run_length <= 4096; arithmetic.run_length *= 2) {
    const double error = first_error();
    if (magnitude(error) > magnitude(worst)) worst = error;
  }
  errors.assign(places_.size(), worst);
  return errors;
}

bool Residue::is_systematic(const Arithmetic& arithmetic) {
  const double slope = common_slope(errors_, references_);
  if (magnitude(slope) >= 0.999) return true;
  if (std::ssize(errors_) < kFewestErrors) return false;
  // Truncated factors shrink every product, and equal elements all round the same way.
  const double narrowed =
      arithmetic.narrowing == Narrowing::kNone ? 0 : arithmetic.narrow.roundoff();
  double honest = 4 * (arithmetic.operand_roundoff + arithmetic.transform_roundoff + narrowed) +
                  2 * arithmetic.result.roundoff() + 0x1p-13;
  if (arithmetic.compute.digits < 24) {  // A sum of one sign stalls.
    honest += 2 * magnitude(common_slope(running_errors(arithmetic), references_));
  }
  const double bias_slope = common_slope(errors_, biases_);
  return magnitude(slope) > honest || magnitude(magnitude(bias_slope) - 1) < 0.25;
}

bool Residue::is_too_exact_for(const Arithmetic& arithmetic, const Tally& tally) {
  if (arithmetic.spread != Spread::kTile || arithmetic.result.digits < 24 || !few_are_off(tally))
    return false;
  // Under Winograd too, a tile of zeros is exact, and so is a sum that is tiny beside its bias.
  constexpr double kVisibleSpacings = 1024;
  Arithmetic direct = arithmetic;
  direct.spread = Spread::kNone;
  const std::vector<Probe::Result> with = probe_.at(places_, arithmetic);
  const std::vector<Probe::Result> without = probe_.at(places_, direct);
  size_t reached = 0;
  for (size_t i = 0; i < places_.size(); ++i) {
    const double added = with[i].element.allowed - without[i].element.allowed;
    reached += added > kVisibleSpacings * arithmetic.result.spacing(references_[i]) ? 1 : 0;
  }
  return 2 * reached > places_.size();
}

bool Residue::few_of_many_fail() const {
  const auto fails = [](const JudgedElement& it) {
    return magnitude(it.value - it.reference) > it.allowed;
  };
  return std::ssize(distinct_) >= 3 * kFewestErrors &&
         std::ranges::count_if(distinct_, fails) < kFewestErrors;
}

std::vector<Place> Residue::many_off(const FloatFormat& format) const {
  std::vector<Place> off;
  for (size_t i = 0; i < errors_.size(); ++i) {
    if (magnitude(errors_[i]) > format.spacing(references_[i]) / 2) off.push_back(places_[i]);
  }
  if (off.size() < std::min<size_t>(errors_.size(), 2) || 8 * off.size() < errors_.size())
    return {};
  return off;
}

bool Residue::equals_running_sum(Arithmetic arithmetic) {
  const std::vector<Place> off = many_off(arithmetic.result);
  arithmetic.rounds_sums = true;
  arithmetic.thorough = false;
  for (; !off.empty() && arithmetic.rounds_every <= 32; arithmetic.rounds_every *= 2) {
    size_t unequal = 0;
    for (size_t i = 0; i < off.size() && 4 * unequal <= off.size(); ++i) {
      const JudgedElement emulated = probe_.at(off[i], arithmetic).element;
      unequal += emulated.value == round_to(arithmetic.result, emulated.reference) ? 0 : 1;
    }
    if (4 * unequal <= off.size()) return true;
  }
  return false;
}

std::vector<Probe::Result> Residue::emulated_sample(Arithmetic arithmetic, int64_t count) {
  arithmetic.thorough = false;
  return probe_.at(spread_places(output_, result_.count(), count), arithmetic);
}

bool Residue::contradicts_narrowing(const Arithmetic& arithmetic) {
  constexpr int64_t kLargeSample = 256;
  if (arithmetic.narrowing == Narrowing::kNone) return false;
  const Lean small = lean_of(emulated_sample(arithmetic, kResidueSample));
  if (small.nearer_the_truth <= 0) return false;
  return small.rules_out_a_share() ||
         lean_of(emulated_sample(arithmetic, kLargeSample)).is_nearer_to_none();
}

bool Residue::points_away_from(const Arithmetic& arithmetic) {
  if (arithmetic.narrowing == Narrowing::kNone ||
      independent_lean_of(emulated_sample(arithmetic, kResidueSample)).shows_a_share())
    return false;
  return errors_show_corners(probe_, result_, output_, plain_arithmetic(result_.dtype)) ||
         independent_lean_of(emulated_sample(arithmetic, kLargestSample)).is_unrelated();
}

const Arithmetic* Residue::narrowing_shown(std::span<const Hypothesis> hypotheses) {
  const Arithmetic* best = nullptr;
  double least = kInfinity;
  for (const Hypothesis& hypothesis : hypotheses) {
    if (hypothesis.arithmetic.narrowing == Narrowing::kNone) continue;
    const Lean lean = lean_of(emulated_sample(hypothesis.arithmetic, kResidueSample));
    if (lean.nearer_the_emulation <= 0 || lean.unexplained >= least) continue;
    best = &hypothesis.arithmetic;
    least = lean.unexplained;
  }
  return best;
}

bool Residue::follows_narrowing(const Arithmetic& arithmetic) {
  for (const int64_t count : {kResidueSample, 4 * kResidueSample, kLargestSample}) {
    const Lean lean = independent_lean_of(emulated_sample(arithmetic, count));
    if (lean.shows_a_share()) return true;
    if (lean.rules_out_a_share() || lean.is_swamped() || count >= result_.count()) break;
  }
  return false;
}

bool Residue::resembles_running_sum(const Arithmetic& arithmetic) {
  if (many_off(arithmetic.result).empty()) return false;
  const double expected = total_size(running_errors(arithmetic));
  const double most = 2 + 16 / static_cast<double>(errors_.size());  // A small sample says less.
  return total_size(errors_) <= expected * most && total_size(errors_) >= expected / 1024;
}

}  // namespace firstdiff
