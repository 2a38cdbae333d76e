// A product of float32 factors that were rounded to TF32 or to 16 bits in a known way.
#include "kernels/referee/explanations/narrowing.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::narrowed_operands {
namespace {

Objection test_sample(Evidence& evidence, const Prediction& prediction) {
  const bool contradicted =
      !prediction.permitted && contradicts_narrowing(evidence, prediction.arithmetic);
  return contradicted ? "most elements are nearer to the true result" : "";
}

/// If all terms have one sign, the bound for truncation also covers Winograd's errors for 5 taps.
Objection test_scan(Evidence& evidence, const Scan& scan) {
  const LayerFacts& layer = evidence.layer();
  const bool rival =
      layer.is_recording() && layer.plan().winograd_possible && layer.has_wide_taps();
  if (scan.prediction.permitted || scan.failing() > 0 || !rival) return "";
  return points_away_from_narrowing(evidence, scan.prediction.arithmetic)
             ? "the errors do not follow it, and may be Winograd's"
             : "";
}

}  // namespace

Explanation row() {
  return {.name = "narrowed operands",
          .applies = "only to products of float32 factors that narrowing would change",
          .predict = narrowings,
          .test_sample = test_sample,
          .test_scan = test_scan};
}

}  // namespace firstdiff::explanations::narrowed_operands
