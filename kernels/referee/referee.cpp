#include "kernels/referee/referee.h"

#include <numeric>

#include "kernels/catalog.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/host_mirror.h"
#include "kernels/invocation.h"
#include "kernels/packed.h"
#include "kernels/referee/diagnosis.h"
#include "kernels/referee/hypotheses.h"
#include "kernels/referee/probe.h"

namespace firstdiff {
namespace {

/// The fast referee's result does not hold up on the CPU, element by element.
struct Unconfirmed : std::exception {};

/// Whether the errors within bounds are of one size: the largest at most 45 times (22 bins) the
/// upper quartile. Normal errors reach 6 times it, and Winograd's vary further across a tile. A
/// 16-bit output's own rounding hides most errors, so there the 97th percentile stands in.
bool errors_are_general(const Tally& tally, const Arithmetic& arithmetic) {
  const uint64_t percentile = arithmetic.result.digits < 24 ? 97 : 75;
  constexpr int kWithinBounds = kOctavesBelowSlack * kBinsPerOctave + 1;
  const auto bins = std::span(tally.histogram).first(kWithinBounds);
  const uint64_t count = std::accumulate(bins.begin(), bins.end(), uint64_t{0});
  int quartile = 0;
  int top = 0;
  uint64_t below = 0;
  for (int bin = 0; bin < kWithinBounds; ++bin) {
    if (100 * below < percentile * count) quartile = bin;
    if (bins[bin] > 0) top = bin;
    below += bins[bin];
  }
  return top - quartile <= 22;
}

/// Judges one output.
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

  Finding run() {
    const std::vector<Hypothesis> allowed = hypotheses_.allowed();
    Outcome best{allowed.front(), scan(allowed.front().arithmetic)};
    for (const Hypothesis& hypothesis : std::span(allowed).subspan(1)) {
      if (best.failing() == 0) break;
      if (!passes(best.tally.extremes.first_failing, hypothesis)) continue;
      // Where none explains everything, name the elements that stand out from the rest.
      const Outcome next{hypothesis, scan(hypothesis.arithmetic)};
      const bool better = hypothesis.must_be_general
                              ? errors_are_general(next.tally, hypothesis.arithmetic) &&
                                    2 * next.failing() < best.failing()
                              : next.failing() < best.failing();
      if (better) best = next;
    }
    return best.failing() == 0 ? acquit(best) : convict(best);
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
    Invocation invocation = bind(plan_, call_, output_, arithmetic, true);
    invocation.failures = failures;
    invocation.allow_tiles = tiles_;
    const std::vector<Buffer> tables = fill_tables(device_, invocation);
    const Tally tally = device_.judge(invocation);
    const uint64_t judged =
        std::accumulate(tally.histogram.begin(), tally.histogram.end(), uint64_t{0});
    if (judged != static_cast<uint64_t>(result().count())) throw Unconfirmed();
    return tally;
  }

  bool passes(uint64_t rank, const Hypothesis& hypothesis) {
    if (place_of(rank).position >= result().count()) throw Unconfirmed();
    return probe_.at(place_of(rank), hypothesis.arithmetic).right;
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
    // Allowed is not used: TF32 is named only if float32 does not explain the errors.
    if (!outcome.hypothesis.precision.empty() && extremes.noisiest != 0 &&
        !passes(extremes.noisiest, {hypotheses_.strict()})) {
      finding.precision = outcome.hypothesis.precision;
    }
    if (extremes.first_invalid != 0) {
      finding.verdict = Verdict::kIncomplete;
      finding.note = text(
          "element {} has no right answer: an index is out of range",
          index_text(coordinate(place_of(extremes.first_invalid).position, shape_of(result()))));
    }
    return finding;
  }

  /// The bounds of a long sum in 16 bits are so wide that they would excuse most faults. So on a
  /// sample, most elements must be off, and about as far as such a sum really puts them: not much
  /// further, and less only by what adding in groups saves.
  bool resembles_running_sum(Arithmetic half) {
    half.rounds_sums = true;
    const int64_t count = std::min<int64_t>(result().count(), 32);
    int64_t off = 0;
    double seen = 0;
    double expected = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t stretch = result().count() / count;
      const Place place{output_, i * stretch + i * 7919 % stretch};
      const JudgedElement exact = probe_.at(place, hypotheses_.strict()).element;
      const double error = magnitude(exact.value - exact.reference);
      if (!is_finite(error)) continue;
      off += exact.value != 0 && error > half.result.spacing(exact.reference) / 2 ? 1 : 0;
      seen += error;
      expected += magnitude(probe_.at(place, half).element.reference - exact.reference);
    }
    const double most = 2 + 16 / static_cast<double>(count);  // A small sample says less.
    return 2 * off > count && seen <= expected * most && seen >= expected / 1024;
  }

  std::string lower_precision(const Extremes& extremes) {
    for (const Hypothesis& hypothesis : hypotheses_.forbidden()) {
      if (!passes(extremes.worst_failing, hypothesis) ||
          !passes(extremes.first_failing, hypothesis))
        continue;
      if (hypothesis.arithmetic.compute.digits < 24 &&
          !resembles_running_sum(hypothesis.arithmetic))
        continue;
      const Tally tally = scan(hypothesis.arithmetic);
      if (tally.extremes.failing == 0 &&
          (!hypothesis.must_be_general || errors_are_general(tally, hypothesis.arithmetic))) {
        return hypothesis.precision;
      }
    }
    return "";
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
    finding.precision = lower_precision(extremes);
    if (finding.precision.empty()) {
      examine(arithmetic, finding);
    } else {
      finding.verdict = Verdict::kPrecision;
      finding.diagnosis = {share_text(finding.failing, finding.elements) + "."};
    }
    return finding;
  }

  /// Scans again for a map of the failures, and describes it.
  void examine(const Arithmetic& arithmetic, Finding& finding) {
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
    std::vector<double> bias;
    if (plan_.kernel->product != nullptr && call_.inputs.size() > 2 && call_.inputs[2].rank == 1) {
      bias = read_values(Packed(device_, call_.inputs[2]));
    }
    finding.diagnosis = diagnose(survey, confirmed(survey.spread, arithmetic), bias);
  }

  std::vector<JudgedElement> confirmed(const std::vector<int64_t>& positions,
                                       const Arithmetic& arithmetic) {
    std::vector<JudgedElement> elements;
    for (const int64_t position : positions) {
      const Probe::Result result = probe_.at({output_, position}, arithmetic);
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
};

/// If a fast referee is contradicted, a slower one takes over: the CPU's tiles for the GPU, and the
/// plain definition for those.
Finding judge_output(Device& device, const Plan& plan, Call call, int output, Method method) {
  try {
    return Trial(device, plan, call, output, method, true).run();
  } catch (const Unconfirmed&) {
    if (device.memory().is_host()) return Trial(device, plan, call, output, method, false).run();
  }
  HostMirror mirror(device.memory());
  for (auto* views : {&call.inputs, &call.outputs}) {
    for (View& view : *views) view = mirror.fetch(view);
  }
  Finding finding = judge_output(cpu_device(), plan, call, output, method);
  finding.note =
      "judged on the CPU, which did not confirm the GPU's referee: the GPU may be faulty";
  return finding;
}

/// The gravest output speaks for the layer.
void merge_into(Finding& layer, Finding output) {
  output.elements += layer.elements;
  output.noise_ratio = std::max(output.noise_ratio, layer.noise_ratio);
  if (layer.first_nonfinite) output.first_nonfinite = layer.first_nonfinite;
  if (output.verdict > layer.verdict) {
    layer = std::move(output);
    return;
  }
  layer.elements = output.elements;
  layer.noise_ratio = output.noise_ratio;
  layer.first_nonfinite = output.first_nonfinite;
}

}  // namespace

Finding judge(Device& device, const Call& call, Method method) {
  const Layer& layer = *call.layer;
  if (!is_known_op(layer.op)) {
    return {.note = text("there is no referee for {}", layer.call.empty() ? layer.op : layer.call)};
  }
  const Plan plan = plan_of(call);
  Finding finding{.verdict = Verdict::kIdentical};
  for (int output = 0; output < std::ssize(call.outputs); ++output) {
    if (output < std::ssize(layer.outputs) && layer.outputs[output].role == Role::kUndefined)
      continue;
    merge_into(finding, judge_output(device, plan, call, output, method));
  }
  if (finding.verdict == Verdict::kIdentical) return {.note = "all its outputs are undefined"};
  return finding;
}

std::optional<JudgedElement> recompute_from_evidence(const Call& call, const Finding& finding) {
  if (finding.evidence.empty() || finding.first_failures.empty() || !is_known_op(call.layer->op)) {
    return std::nullopt;
  }
  const Plan plan = plan_of(call);
  const Place place = finding.first_failures.front().place;
  try {
    return Probe(finding.evidence, plan, call).at(place, evidence_arithmetic(call, place)).element;
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace firstdiff
