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

/// The model must have one layer, and `fault` is a finding on it, right or wrong. Throws
/// Unsupported, with the reason, if a script could not show that finding.
Script write_script(const Model& model, const Finding& fault, bool on_gpu);

}  // namespace firstdiff
