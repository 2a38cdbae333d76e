#include "compare/replay/layer_comparison.h"

#include <algorithm>

#include "capture/pytorch/operator_table.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

void note_bit_difference(LayerReport& row, const std::vector<OutputPair>& pairs) {
  const auto pair = std::ranges::find_if_not(pairs, &OutputPair::same_bits);
  if (pair == pairs.end()) return;
  const bool located = pair->difference && pair->difference->first != 0;
  row.bit_difference = located ? pair->element(ranked_position(pair->difference->first))
                               : ElementReport{pair->output};
  row.difference = pair->summary();
}

/// Whether two right results can be far apart, as eigenvectors of opposite signs or two draws are.
bool may_differ_wholly(const LayerReport& row) {
  // Nothing is known of an ONNX operator that two runtimes have recorded.
  if (row.capture.launch.library == kRecordedLibrary) return true;
  const pytorch::Judging judging = pytorch::operator_row(row.capture.launch.algorithm).judging;
  return judging == pytorch::Judging::kProperty || judging == pytorch::Judging::kRandom;
}

/// Where floats are NaN on one side only, or hardly agree at all. No rounding explains that.
std::optional<ElementReport> gross_difference(const std::vector<OutputPair>& pairs) {
  for (const OutputPair& pair : pairs) {
    const auto summary = pair.summary();
    if (!summary || !is_float(pair.capture.type.dtype)) continue;
    if (summary->nonfinite_in_capture + summary->nonfinite_in_replay > 0 ||
        summary->relative > 0.5) {
      const Difference& difference = *pair.difference;
      return pair.element(ranked_position(
          difference.first_nonfinite != 0 ? difference.first_nonfinite : difference.largest));
    }
  }
  return std::nullopt;
}

}  // namespace

void compare_sides(LayerReport& row, const std::vector<OutputPair>& pairs, Judge judge) {
  row.same_inputs = row.capture.input_digests == row.replay->input_digests &&
                    (!row.capture.input_digests.empty() || !is_known_op(row.op));
  note_bit_difference(row, pairs);
  Agreement agreement{.same_bits = !row.bit_difference};
  if (row.bit_difference && row.same_inputs && !is_known_op(row.op) && !may_differ_wholly(row))
    agreement.gross_difference = gross_difference(pairs);
  agreement.values_at = [&](Place place) {
    const auto pair = std::ranges::find(pairs, place.output, &OutputPair::output);
    return pair == pairs.end() ? ElementReport{place.output, place.position}
                               : pair->element(place.position);
  };
  decide(row, agreement, judge);
}

}  // namespace firstdiff
