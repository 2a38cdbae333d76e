#include "capture/record/assumptions.h"

namespace firstdiff {

std::optional<Correction> broken_assumption(const Model& model, const LayerRun& layer) {
  for (const LayerRun::Result& result : layer.results()) {
    for (const Assumption& assumption : model.assumptions) {
      if (assumption.tensor != result.tensor) continue;
      ArrayPtr actual = array_from_bytes(result.values->type(), read_bytes(*result.values));
      if (!assumption.holds_for(*actual)) return Correction{assumption.name, std::move(actual)};
    }
  }
  return std::nullopt;
}

}  // namespace firstdiff
