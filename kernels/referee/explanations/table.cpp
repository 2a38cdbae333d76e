#include "kernels/referee/explanations/table.h"

#include "kernels/referee/explanations/rows.h"

namespace firstdiff {
namespace explanations {
namespace {

std::vector<Explanation> for_floats() {
  return {
      // Tight bounds come first, permitted or not: Winograd's would hide TF32.
      rounding::row(),
      stored_scan::row(),
      one_sided_rounding::row(),
      narrowed_operands::row(),
      known_pieces::row(),
      any_pieces::row(),
      one_pass_variance::row(),
      float32_results::row(),
      half_results::row(),
      // Wide bounds that are permitted.
      few_half_steps::row(),
      half_steps::row(),
      half_running_sum::row(),
      transform::row(),
      tensor_core_transform::row(),
      evident_winograd::row(),
      disputed_elements::row(),
      // From here on the output has failed, and the question is how.
      exact_accumulation::row(),
      omitted_terms::row(),
      scaled_output::row(),
      never_written::row(),
      // Wide bounds that are not permitted come last, since they would cover those faults.
      float32_noise::row(),
      accumulation_noise::row(),
      tf32_noise::row(),
  };
}

}  // namespace
}  // namespace explanations

std::span<const Explanation> explanations_for(const LayerFacts& layer) {
  namespace rows = explanations;
  static const std::vector kForFloats = rows::for_floats();
  static const std::vector kForIntegers{rows::rounding::row(), rows::omitted_terms::row(),
                                        rows::saturated_pairs::row()};
  static const std::vector kUnderTolerance{rows::tolerance::row(), rows::omitted_terms::row()};
  if (layer.permissions().tolerance) return kUnderTolerance;
  return is_float(layer.result().dtype) ? kForFloats : kForIntegers;
}

std::vector<Arithmetic> permitted_arithmetics(const LayerFacts& layer) {
  std::vector<Arithmetic> all;
  for (const Explanation& row : explanations_for(layer)) {
    if (row.predict == nullptr) continue;
    for (const Prediction& prediction : row.predict(layer)) {
      if (prediction.permitted) all.push_back(prediction.arithmetic);
    }
  }
  return all;
}

}  // namespace firstdiff
