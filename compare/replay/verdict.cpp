#include "compare/replay/verdict.h"

#include <algorithm>

#include "capture/pytorch/operator_table.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

bool was_judged(const LayerRecord& record) {
  return record.status == LayerStatus::kRan && record.finding.verdict != Verdict::kIncomplete;
}

std::optional<JudgedElement> first_failure(const Finding& finding) {
  return finding.first_failures.empty() ? std::nullopt
                                        : std::optional(finding.first_failures.front());
}

/// The earliest failing element of the sides that are blamed.
ElementReport failing_element(const LayerReport& row, const std::vector<OutputPair>& pairs) {
  auto first = row.side == Side::kReplay ? std::nullopt : first_failure(row.capture.finding);
  const auto other = row.side == Side::kCapture ? std::nullopt : first_failure(row.replay->finding);
  if (other && (!first || !(first->place < other->place))) first = other;
  if (!first) return {};

  const Place place = first->place;
  const auto pair = std::find_if(pairs.begin(), pairs.end(), [&](const OutputPair& candidate) {
    return candidate.output == place.output;
  });
  ElementReport element = pair == pairs.end() ? ElementReport{place.output, place.position}
                                              : pair->element(place.position);
  element.reference = first->reference;
  element.allowed = first->allowed;
  // A finding's own value comes first: in an unstable layer it may be a repeat's.
  const auto take_listed = [&](const Finding& finding, std::optional<double>& value) {
    for (const JudgedElement& listed : finding.first_failures) {
      if (listed.place == place) value = listed.value;
    }
  };
  take_listed(row.capture.finding, element.capture);
  if (row.replay) take_listed(row.replay->finding, element.replay);
  return element;
}

void note_bit_difference(LayerReport& row, const std::vector<OutputPair>& pairs) {
  const auto pair = std::find_if(pairs.begin(), pairs.end(), [](const OutputPair& candidate) {
    return !candidate.same_bits();
  });
  if (pair == pairs.end()) return;
  const bool located = pair->difference && pair->difference->first != 0;
  row.bit_difference = located ? pair->element(ranked_position(pair->difference->first))
                               : ElementReport{pair->output};
  row.difference = pair->summary();
}

/// Without a referee, only NaN on one side or floats that hardly agree at all are sure signs.
const OutputPair* gross_difference(const std::vector<OutputPair>& pairs) {
  for (const OutputPair& pair : pairs) {
    const auto summary = pair.summary();
    if (!summary || !is_float(pair.capture.type.dtype)) continue;
    if (summary->nonfinite_in_capture + summary->nonfinite_in_replay > 0 || summary->relative > 0.5)
      return &pair;
  }
  return nullptr;
}

/// As eigenvectors of other signs and other draws do.
bool may_differ_wholly(const LayerReport& row) {
  const pytorch::Judging judging = pytorch::operator_row(row.capture.launch.algorithm).judging;
  return judging == pytorch::Judging::kProperty || judging == pytorch::Judging::kRandom;
}

void decide_without_failure(LayerReport& row, const std::vector<OutputPair>& pairs, Judge judge) {
  const LayerRecord& replay = *row.replay;
  const bool both_ran =
      row.capture.status == LayerStatus::kRan && replay.status == LayerStatus::kRan;
  const bool same_bits = both_ran && !row.bit_difference;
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
  const OutputPair* gross = row.same_inputs && !is_known_op(row.op) && !may_differ_wholly(row)
                                ? gross_difference(pairs)
                                : nullptr;
  if (gross != nullptr) {
    const Difference& difference = *gross->difference;
    row.verdict = Verdict::kWrong;
    row.side = Side::kUnknown;
    row.note = "there is no referee, but rounding cannot explain so large a difference";
    row.divergence = gross->element(ranked_position(
        difference.first_nonfinite != 0 ? difference.first_nonfinite : difference.largest));
    return;
  }
  row.verdict = Verdict::kIncomplete;
  const bool never_recorded = row.capture.status == LayerStatus::kSkipped && row.op == kOpaque;
  row.note = was_judged(replay) || never_recorded ? "capture: " + row.capture.finding.note
                                                  : replay.finding.note;
  if (row.bit_difference) row.note += ", and the bits differ";
}

}  // namespace

void decide(LayerReport& row, const std::vector<OutputPair>& pairs, Judge judge) {
  row.capture.finding.evidence.clear();
  row.replay->finding.evidence.clear();
  row.note.clear();
  row.same_inputs = row.capture.input_digests == row.replay->input_digests &&
                    (!row.capture.input_digests.empty() || !is_known_op(row.op));
  row.judged = was_judged(*row.replay) && (judge == Judge::kReplay || was_judged(row.capture));
  note_bit_difference(row, pairs);

  const Verdict capture = judge == Judge::kBoth ? row.capture.finding.verdict : Verdict::kRounding;
  const Verdict replay = row.replay->finding.verdict;
  row.verdict = std::max(capture, replay);
  if (!is_failure(row.verdict)) return decide_without_failure(row, pairs, judge);
  // A lesser failure on the other side shows in that side's finding.
  const bool both = capture == replay || (std::min(capture, replay) >= Verdict::kWrong &&
                                          row.verdict != Verdict::kCrashed);
  row.side = both ? Side::kBoth : (capture > replay ? Side::kCapture : Side::kReplay);
  row.divergence = failing_element(row, pairs);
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

}  // namespace firstdiff
