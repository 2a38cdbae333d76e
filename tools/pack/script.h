// A PyTorch script that runs and checks one layer, for someone without firstdiff.
#pragma once

#include <map>
#include <string>

#include "formats/core/findings.h"
#include "formats/import/model/model.h"

namespace firstdiff {

struct Script {
  std::string source;
  std::map<std::string, ArrayPtr> data;  ///< By the paths of their .npy files.
};

/// What a script is to show.
struct ScriptFinding {
  Finding fault;                   ///< The referee's finding, right or wrong.
  std::optional<Place> nonfinite;  ///< Where the layer makes the run's first NaN or infinity.
  bool has_raised = false;
  bool on_gpu = false;
};

/// The model must have one layer. Throws Unsupported, with the reason, if a script could not show
/// the finding.
Script write_script(const Model& model, const ScriptFinding& finding);

}  // namespace firstdiff
