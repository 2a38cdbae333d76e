// Checking a run against the values from which its model's shapes were worked out.
#pragma once

#include <optional>

#include "capture/run/layer_run.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// The value that a run gave a tensor, where the importer had assumed another.
struct Correction {
  std::string name;  ///< As in the model's file.
  ArrayPtr values;
};

std::optional<Correction> broken_assumption(const Model& model, const LayerRun& layer);

}  // namespace firstdiff
