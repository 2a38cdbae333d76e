#include "compare/result/verdict.h"

#include <algorithm>

#include "formats/core/custom_kernel.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

bool was_judged(const LayerRecord& record) {
  return record.status == LayerStatus::kRan && record.finding.verdict != Verdict::kIncomplete;
}

std::optional<JudgedElement> first_failure(const Finding& finding) {
  return finding.first_failures.empty() || !is_failure(finding.verdict)
             ? std::nullopt
             : std::optional(finding.first_failures.front());
}

/// The earliest failing element of the sides that are blamed.
ElementReport failing_element(const LayerReport& row, const Agreement& agreement) {
  auto first = row.side == Side::kReplay ? std::nullopt : first_failure(row.capture.finding);
  const auto other = row.side == Side::kCapture ? std::nullopt : first_failure(row.replay->finding);
  if (other && (!first || !(first->place < other->place))) first = other;
  if (!first) return {};

  const Place place = first->place;
  ElementReport element = agreement.values_at(place);
  if (!lacks_reference(*first)) {
    element.reference = first->reference;
    element.allowed = first->allowed;
  }
  // A value listed in the finding takes priority: in an unstable layer it may come from a repeat.
  const auto take_listed = [&](const Finding& finding, std::optional<double>& value) {
    for (const JudgedElement& listed : finding.first_failures) {
      if (listed.place == place) value = listed.value;
    }
  };
  take_listed(row.capture.finding, element.capture);
  if (row.replay) take_listed(row.replay->finding, element.replay);
  return element;
}

void decide_without_failure(LayerReport& row, const Agreement& agreement, Judge judge) {
  const LayerRecord& replay = *row.replay;
  const bool both_ran =
      row.capture.status == LayerStatus::kRan && replay.status == LayerStatus::kRan;
  const bool same_bits = both_ran && agreement.same_bits;
  // The same bits from the same inputs need only one side's finding, unless they were copied.
  const bool copied = row.op == kOpaque && replay.launch.library == kRecordedLibrary;
  row.judged |=
      same_bits && !copied && row.same_inputs && (was_judged(row.capture) || was_judged(replay));
  if (row.judged || (same_bits && !is_known_op(row.op))) {
    row.verdict = same_bits ? Verdict::kIdentical : Verdict::kRounding;
    if (!row.judged) row.note = replay.finding.note;
    if (judge == Judge::kReplay && is_failure(row.capture.finding.verdict)) {
      row.note = "the capture's fault does not count";
    }
    return;
  }
  if (agreement.gross_difference) {
    row.verdict = Verdict::kWrong;
    row.side = Side::kUnknown;
    row.note = "there is no referee, but rounding cannot explain so large a difference";
    row.divergence = agreement.gross_difference;
    return;
  }
  row.verdict = Verdict::kIncomplete;
  const bool never_recorded = row.capture.status == LayerStatus::kSkipped && row.op == kOpaque;
  row.note = was_judged(replay) || never_recorded ? "capture: " + row.capture.finding.note
                                                  : replay.finding.note;
  if (row.bit_difference) row.note += ", and the bits differ";
}

}  // namespace

void decide(LayerReport& row, const Agreement& agreement, Judge judge) {
  row.capture.finding.evidence.clear();
  row.replay->finding.evidence.clear();
  row.note.clear();
  row.judged = was_judged(*row.replay) && (judge == Judge::kReplay || was_judged(row.capture));

  const Verdict capture = judge == Judge::kBoth ? row.capture.finding.verdict : Verdict::kRounding;
  const Verdict replay = row.replay->finding.verdict;
  row.verdict = std::max(capture, replay);
  if (!is_failure(row.verdict)) return decide_without_failure(row, agreement, judge);
  // If one side fails less gravely, it is not blamed, and only its own finding shows that.
  const bool both = capture == replay || (std::min(capture, replay) >= Verdict::kWrong &&
                                          row.verdict != Verdict::kCrashed);
  row.side = both ? Side::kBoth : (capture > replay ? Side::kCapture : Side::kReplay);
  row.divergence = failing_element(row, agreement);
}

void decide_alone(LayerReport& row) {
  row.capture.finding.evidence.clear();
  row.verdict = row.capture.finding.verdict;
  row.judged = was_judged(row.capture);
  row.same_inputs = true;
  row.note = row.verdict == Verdict::kIncomplete ? row.capture.finding.note : "";
  if (!is_failure(row.verdict)) return;
  row.side = Side::kCapture;
  row.divergence = failing_element(row, {});
}

void decide_unpaired(LayerReport& row, bool is_vouched_for, Judge judge) {
  const bool in_capture = row.only_in == Side::kCapture;
  LayerRecord& record = in_capture ? row.capture : row.replay.value();
  record.finding.evidence.clear();
  row.verdict = record.finding.verdict;
  row.judged = was_judged(record);
  row.same_inputs = true;
  row.note = in_capture ? "only in the capture" : "only in the replay";
  const bool is_compared =
      is_vouched_for && record.status == LayerStatus::kRan && !is_suspect(record.finding);
  if (in_capture && judge == Judge::kReplay && row.verdict != Verdict::kIncomplete) {
    if (is_failure(row.verdict)) row.note = "the capture's fault does not count";
    row.verdict = Verdict::kRounding;
  } else if (is_failure(row.verdict)) {
    row.side = row.only_in;
    row.divergence = failing_element(row, {});
  } else if (!row.judged && is_compared) {
    row.verdict = Verdict::kRounding;
    row.note += ", without a referee; the other program agrees with it";
  } else if (!row.judged) {
    row.note += ": " + record.finding.note;
  }
}

void decide_programs_differ(LayerReport& row, ProgramDifference difference, ElementReport element) {
  if (row.verdict >= Verdict::kWrong && row.side != Side::kUnknown) return;
  row.verdict = Verdict::kWrong;
  row.side = Side::kUnknown;
  row.note.clear();
  row.divergence = element;
  row.program_difference = std::move(difference);
}

void decide_uncompared(LayerReport& row, const std::string& reason) {
  if (row.verdict == Verdict::kPrecision) row.judged = false;  // --fail-on wrong must not pass it.
  if (row.verdict >= Verdict::kIncomplete) return;
  row.verdict = Verdict::kIncomplete;
  row.note = reason;
}

Verdict overall_verdict(const Report& report) {
  Verdict verdict =
      report.finished && !report.layers.empty() ? Verdict::kIdentical : Verdict::kIncomplete;
  for (const LayerReport& layer : report.layers) verdict = std::max(verdict, layer.verdict);
  return verdict;
}

bool nonfinite_on_one_side(const Report& report) {
  return std::ranges::any_of(report.outputs, [&](const OutputReport& output) {
    return output.difference && !output.may_overflow &&
           (output.difference->nonfinite_in_replay > 0 ||
            (output.difference->nonfinite_in_capture > 0 && report.judge == Judge::kBoth));
  });
}

Outcome outcome_of(const Report& report, FailOn fail_on) {
  const Verdict least = fail_on == FailOn::kWrong ? Verdict::kWrong : Verdict::kPrecision;
  const auto failing = std::ranges::find_if(
      report.layers, [&](const LayerReport& layer) { return layer.verdict >= least; });
  if (failing != report.layers.end()) return {Outcome::Kind::kLayerFails, &*failing};
  if (nonfinite_on_one_side(report)) return {Outcome::Kind::kNonfiniteOutput};
  const LayerReport* other_bits = fail_on == FailOn::kBits ? first_bit_difference(report) : nullptr;
  if (other_bits != nullptr) return {Outcome::Kind::kBitsDiffer, other_bits};
  // A `precision` that is tolerated must not hide that work was skipped. Nor may --judge replay
  // hide that the capture has no bits to compare.
  const bool skipped = std::ranges::any_of(report.layers, [&](const LayerReport& layer) {
    return layer.verdict == Verdict::kIncomplete || (is_failure(layer.verdict) && !layer.judged) ||
           (fail_on == FailOn::kBits && layer.capture.status != LayerStatus::kRan &&
            !layer.only_in);
  });
  const bool complete = report.finished && !report.layers.empty() && !skipped;
  return {complete ? Outcome::Kind::kPassed : Outcome::Kind::kIncomplete};
}

int exit_code(const Report& report, FailOn fail_on) {
  const Outcome::Kind kind = outcome_of(report, fail_on).kind;
  if (kind == Outcome::Kind::kPassed) return 0;
  return kind == Outcome::Kind::kIncomplete ? kExitIncomplete : kExitFailure;
}

}  // namespace firstdiff
