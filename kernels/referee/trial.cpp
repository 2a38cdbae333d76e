#include "kernels/referee/trial.h"

#include <algorithm>
#include <numeric>

#include "kernels/invocation.h"
#include "kernels/packed.h"
#include "kernels/referee/corners.h"
#include "kernels/referee/diagnosis.h"
#include "kernels/referee/hypotheses.h"
#include "kernels/referee/missing_terms.h"
#include "kernels/referee/residue.h"

namespace firstdiff {
namespace {

class Trial {
 public:
  Trial(Device& device, const Plan& plan, const Call& call, int output, Method method, bool tiles)
      : device_(device),
        plan_(plan),
        call_(call),
        output_(output),
        tiles_(tiles),
        hypotheses_(device, plan, call, output, method),
        probe_(device.memory(), plan, call) {}

  Standard standard() {
    std::string precision;
    const Outcome best = settle(precision);
    return {best.hypothesis.arithmetic, best.tally};
  }

  Finding run() {
    std::string precision;
    const Outcome best = settle(precision);
    if (best.failing() == 0) return acquit(best);

    const std::vector<Hypothesis> forbidden = hypotheses_.forbidden();
    // Only now, since permitted partial sums in 16 bits can equal a short running sum.
    if (precision.empty()) precision = explanation(best, forbidden, {Fit::kEmulated});
    Finding finding = convict(best);
    if (precision.empty() && !examine(best.hypothesis.arithmetic, finding)) {
      precision = explanation(best, forbidden, {Fit::kGeneral});
    }
    if (!precision.empty()) {
      finding.verdict = Verdict::kPrecision;
      finding.precision = precision;
      finding.diagnosis = {share_text(finding.failing, finding.elements) + "."};
    }
    return finding;
  }

 private:
  struct Outcome {
    Hypothesis hypothesis;
    Tally tally;

    [[nodiscard]] int64_t failing() const { return static_cast<int64_t>(tally.extremes.failing); }
  };

  [[nodiscard]] const View& result() const { return call_.outputs[output_]; }
  [[nodiscard]] Place place_of(uint64_t rank) const { return {output_, ranked_position(rank)}; }

  Tally scan(const Arithmetic& arithmetic, uint32_t* failures = nullptr) {
    return scan_output(device_, plan_, call_, output_, arithmetic, failures, tiles_);
  }

  /// Tight explanations come before loose ones, allowed or not: Winograd's bounds would hide TF32.
  /// Sets `precision` if a forbidden one explains the errors.
  Outcome settle(std::string& precision) {
    const std::vector<Hypothesis> allowed = hypotheses_.allowed();
    Outcome best{allowed.front(), scan(allowed.front().arithmetic)};
    improve(best, std::span(allowed).subspan(1), false);
    if (best.failing() == 0) return best;

    const std::vector<Hypothesis> forbidden = hypotheses_.forbidden();
    precision = explanation(best, forbidden, {Fit::kTight, Fit::kNoiseLike});
    if (!precision.empty()) return best;
    Outcome loose = best;
    const std::vector<Hypothesis> possible = on_operands_shown(allowed);
    improve(loose, possible, true);
    if (loose.failing() > 0) {
      Outcome wider = best;
      improve(wider, with_evident_tiles(possible, best), true);
      if (wider.failing() < loose.failing()) loose = wider;
    }
    concede(loose);
    precision = hidden_precision(loose, forbidden);
    return precision.empty() ? loose : best;
  }

  /// TF32's errors must not pass for a transform's, beside which a fault would not stand out. So
  /// where the sample shows them, a transform can only have been one of the narrowed operands.
  std::vector<Hypothesis> on_operands_shown(const std::vector<Hypothesis>& allowed) {
    const auto is_guess = [](const Hypothesis& it) { return it.arithmetic.spread_is_guess; };
    const Arithmetic* shown =
        std::ranges::any_of(allowed, is_guess) ? residue().narrowing_shown(allowed) : nullptr;
    if (shown == nullptr) return allowed;
    std::vector<Hypothesis> possible;
    for (Hypothesis hypothesis : allowed) {
      if (is_guess(hypothesis)) {
        if (hypothesis.arithmetic.operand_roundoff > 0) continue;
        hypothesis.arithmetic.narrowing = shown->narrowing;
        hypothesis.arithmetic.narrow = shown->narrow;
        hypothesis.precision = allowed.front().precision;
      }
      possible.push_back(std::move(hypothesis));
    }
    return possible;
  }

  /// The guesses at Winograd that its corners or a NaN that has spread bear out. They get the
  /// bounds of the known algorithm, which would hide more faults of a direct sum.
  std::vector<Hypothesis> with_evident_tiles(std::span<const Hypothesis> hypotheses,
                                             const Outcome& direct) {
    const Place worst = place_of(direct.tally.extremes.worst_failing);
    std::vector<Hypothesis> evident;
    for (Hypothesis hypothesis : hypotheses) {
      Arithmetic& arithmetic = hypothesis.arithmetic;
      if (arithmetic.spread != Spread::kTile || !arithmetic.spread_is_guess) continue;
      arithmetic.tiles_are_evident = true;
      if (!is_finite(probe_.at(worst, hypotheses_.strict()).element.value) ||
          (hypothesis.has_corners && errors_show_corners(probe_, result(), output_, arithmetic)))
        evident.push_back(std::move(hypothesis));
    }
    return evident;
  }

  /// With 5 taps or in a long sum, a transform's bounds take in a narrowed factor or part of the
  /// terms.
  std::string hidden_precision(const Outcome& loose, std::span<const Hypothesis> forbidden) {
    const Arithmetic& used = loose.hypothesis.arithmetic;
    if (loose.failing() > 0 || !used.spread_is_guess || used.narrowing != Narrowing::kNone)
      return "";
    for (const Hypothesis& hypothesis : forbidden) {
      const Arithmetic& arithmetic = hypothesis.arithmetic;
      // Float16 rounds as TF32 does.
      if (arithmetic.narrowing != Narrowing::kNone && hypothesis.precision != "fp16" &&
          residue().follows_narrowing(arithmetic)) {
        return hypothesis.precision + kOrTheLike;
      }
    }
    return "";
  }

  bool passes(uint64_t rank, const Hypothesis& hypothesis) {
    if (place_of(rank).position >= result().count()) throw Unconfirmed();
    return probe_.at(place_of(rank), hypothesis.arithmetic).right;
  }

  /// A lone fault may fit a hypothesis by chance. A scan in which the other elements then fail
  /// walks each of their sums several times, which for a weight gradient takes minutes.
  bool passes_sample(const Hypothesis& hypothesis) {
    constexpr int64_t kSample = 4;
    std::vector<Place> places;
    for (int64_t i = 0; i < kSample; ++i)
      places.push_back({output_, result().count() * i / kSample});
    return std::ranges::all_of(probe_.at(places, hypothesis.arithmetic), &Probe::Result::right);
  }

  std::vector<double> bias() {
    const bool has_one =
        plan_.kernel->product != nullptr && call_.inputs.size() > 2 && call_.inputs[2].rank == 1;
    return has_one ? read_values(Packed(device_, call_.inputs[2])) : std::vector<double>{};
  }

  Residue& residue() {
    if (!residue_) residue_.emplace(probe_, result(), output_, bias());
    return *residue_;
  }

  bool suits_sample(const Hypothesis& hypothesis) {
    const Arithmetic& arithmetic = hypothesis.arithmetic;
    if (hypothesis.fit == Fit::kTight) return true;
    if (hypothesis.fit == Fit::kEmulated) return residue().equals_running_sum(arithmetic);
    // What is left of terms that cancel may be all error: just 0, or a multiple of the result.
    if (plan_.cancels && arithmetic.result.digits < 24 && arithmetic.compute.digits == 24)
      return true;
    // A few honest errors of this size outweigh all the others, and fit some pattern by chance.
    if (hypothesis.has_corners && residue().few_of_many_fail()) return true;
    const bool long_sums = arithmetic.compute.digits < 24;
    const bool hides_terms = long_sums || hypothesis.has_corners;
    return (!long_sums || residue().resembles_running_sum(arithmetic)) &&
           !residue().is_systematic(arithmetic) &&
           (!hides_terms || missing_from(residue().distinct_elements()).empty());
  }

  /// The result of a scan, unless the errors are not of the kind that the hypothesis brings.
  std::optional<Outcome> attempt(const Hypothesis& hypothesis, const Outcome& so_far) {
    if (!passes(so_far.tally.extremes.first_failing, hypothesis) || !suits_sample(hypothesis))
      return std::nullopt;
    const Outcome outcome{hypothesis, scan(hypothesis.arithmetic)};
    // TF32's bounds hide how many elements float32's would reject.
    const bool hidden =
        hypothesis.arithmetic.operand_roundoff < so_far.hypothesis.arithmetic.operand_roundoff;
    const int64_t outliers = hidden ? result().count() : so_far.failing();
    if (hypothesis.fit == Fit::kGeneral &&
        !residue().are_general(outcome.tally, hypothesis, outliers)) {
      return std::nullopt;
    }
    return outcome;
  }

  /// Where no hypothesis explains everything, the best names the elements that stand out.
  void improve(Outcome& best, std::span<const Hypothesis> hypotheses, bool loose) {
    for (const Hypothesis& hypothesis : hypotheses) {
      if (best.failing() == 0 || (hypothesis.fit == Fit::kGeneral) != loose) continue;
      const std::optional<Outcome> next = attempt(hypothesis, best);
      if (next && next->failing() * (loose ? 2 : 1) < best.failing()) best = *next;
    }
  }

  void concede(Outcome& best) {
    Hypothesis last = best.hypothesis;
    last.arithmetic.concedes = true;
    if (best.failing() > 0 && passes(best.tally.extremes.first_failing, last))
      best = {last, scan(last.arithmetic)};
  }

  /// The first precision that explains every element; empty if there is none.
  std::string explanation(const Outcome& failed, std::span<const Hypothesis> hypotheses,
                          std::initializer_list<Fit> fits) {
    for (const Hypothesis& hypothesis : hypotheses) {
      if (std::count(fits.begin(), fits.end(), hypothesis.fit) == 0 ||
          !passes(failed.tally.extremes.worst_failing, hypothesis) || !passes_sample(hypothesis) ||
          residue().contradicts_narrowing(hypothesis.arithmetic))
        continue;
      const std::optional<Outcome> outcome = attempt(hypothesis, failed);
      if (!outcome || outcome->failing() > 0) continue;
      // In a sum of one sign, the room for truncation takes in Winograd's errors for 5 taps.
      if (std::ranges::none_of(hypotheses_.allowed(), &Hypothesis::has_corners) ||
          !residue().points_away_from(hypothesis.arithmetic))
        return hypothesis.precision;
    }
    return "";
  }

  [[nodiscard]] Finding summary(const Outcome& outcome, Verdict verdict) const {
    const Extremes& extremes = outcome.tally.extremes;
    Finding finding{.verdict = verdict,
                    .noise_ratio = ranked_size(extremes.noisiest),
                    .elements = result().count(),
                    .failing = outcome.failing()};
    if (extremes.first_nonfinite != 0) finding.first_nonfinite = place_of(extremes.first_nonfinite);
    return finding;
  }

  Finding acquit(const Outcome& outcome) {
    const Extremes& extremes = outcome.tally.extremes;
    Finding finding = summary(outcome, Verdict::kRounding);
    finding.note = outcome.hypothesis.note;
    if (extremes.first_unspecified != 0) {
      finding.note += finding.note.empty() ? "" : "; ";
      finding.note += "some elements may have any value, since libraries differ there by design";
    }
    // Allowed is not used: TF32 is named only if float32 does not explain the errors.
    if (!outcome.hypothesis.precision.empty() && extremes.noisiest != 0 &&
        !passes(extremes.noisiest, {hypotheses_.strict()})) {
      finding.precision = outcome.hypothesis.precision;
    }
    if (extremes.first_invalid != 0) {
      finding.verdict = Verdict::kIncomplete;
      finding.note = text(
          "element {} cannot be judged: {}",
          index_text(coordinate(place_of(extremes.first_invalid).position, shape_of(result()))),
          plan_.doubt);
    }
    return finding;
  }

  Finding convict(const Outcome& outcome) {
    const Extremes& extremes = outcome.tally.extremes;
    const Arithmetic& arithmetic = outcome.hypothesis.arithmetic;
    if (passes(extremes.first_failing, outcome.hypothesis) ||
        passes(extremes.worst_failing, outcome.hypothesis)) {
      throw Unconfirmed();
    }
    Finding finding = summary(outcome, Verdict::kWrong);
    finding.first_failures = {probe_.at(place_of(extremes.first_failing), arithmetic).element};
    finding.worst = probe_.at(place_of(extremes.worst_failing), arithmetic).element;
    finding.evidence = probe_.evidence(place_of(extremes.first_failing));
    return finding;
  }

  /// Scans again for a map of the failures, and describes it. Returns whether that found a
  /// pattern which rules out noise.
  bool examine(const Arithmetic& arithmetic, Finding& finding) {
    const int64_t bytes = math::divide_up(result().count(), 32) * 4;
    const Buffer bitmap = device_.memory().allocate(bytes);
    device_.memory().fill(bitmap.get(), 0, bytes);
    auto* failures = reinterpret_cast<uint32_t*>(bitmap.get());
    scan(arithmetic, failures);
    const Survey survey =
        survey_failures(device_.memory(), failures, finding.failing, Packed(device_, result()));
    if (survey.failing != finding.failing) throw Unconfirmed();
    finding.first_failures = confirmed(survey.first, arithmetic);
    if (finding.first_failures.empty()) throw Unconfirmed();
    const std::vector<JudgedElement> samples = confirmed(survey.spread, arithmetic);
    finding.diagnosis = diagnose(survey, samples, bias());
    const std::string missing = missing_from(samples);
    if (!missing.empty()) finding.diagnosis.push_back(missing);
    return !missing.empty() || is_scaled(samples);
  }

  std::string missing_from(const std::vector<JudgedElement>& samples) {
    constexpr int64_t kLongestSearchedSum = 1 << 18;
    if (plan_.kernel->product == nullptr) return "";
    const int64_t depth = plan_.kernel->product->size(plan_.reference.data()).depth;
    if (depth > kLongestSearchedSum) return "";
    std::vector<FailedSum> sums;
    for (JudgedElement sample : samples) {
      Arithmetic logging = plain_arithmetic(result().dtype);
      sample.allowed +=
          logging.result.spacing(sample.value) / 2;  // It was rounded at its own size.
      logging.term_log =
          sums.emplace_back(FailedSum{sample, std::vector<double>(depth)}).terms.data();
      probe_.at(sample.place, logging);
    }
    return missing_terms(sums, plan_.terms_per_channel);
  }

  std::vector<JudgedElement> confirmed(const std::vector<int64_t>& positions,
                                       const Arithmetic& arithmetic) {
    std::vector<Place> places;
    places.reserve(positions.size());
    for (const int64_t position : positions) places.push_back({output_, position});
    std::vector<JudgedElement> elements;
    for (const Probe::Result& result : probe_.at(places, arithmetic)) {
      if (!result.right) elements.push_back(result.element);
    }
    return elements;
  }

  Device& device_;
  const Plan& plan_;
  const Call& call_;
  int output_;
  bool tiles_;
  Hypotheses hypotheses_;
  Probe probe_;
  std::optional<Residue> residue_;
};

}  // namespace

Finding try_output(Device& device, const Plan& plan, const Call& call, int output, Method method,
                   bool tiles) {
  return Trial(device, plan, call, output, method, tiles).run();
}

Standard standard_for(Device& device, const Plan& plan, const Call& call, int output,
                      Method method) {
  return Trial(device, plan, call, output, method, true).standard();
}

Tally scan_output(Device& device, const Plan& plan, const Call& call, int output,
                  const Arithmetic& arithmetic, uint32_t* failures, bool tiles) {
  Invocation invocation = bind(plan, call, output, arithmetic, true);
  invocation.failures = failures;
  invocation.allow_tiles = tiles;
  Tally tally;
  with_tables(device, invocation, [&](const Invocation& part) { tally.merge(device.judge(part)); });
  const uint64_t judged =
      std::accumulate(tally.histogram.begin(), tally.histogram.end(), uint64_t{0});
  if (judged != static_cast<uint64_t>(call.outputs[output].count())) throw Unconfirmed();
  return tally;
}

}  // namespace firstdiff
