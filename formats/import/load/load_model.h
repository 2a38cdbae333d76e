// Reading a model from a file of either format.
#pragma once

#include "formats/import/model/model.h"

namespace firstdiff {

/// Reads an ONNX or JSON model. Every tensor is contiguous, in a storage of its own, and has a name
/// that no other has.
Model load_model(const std::filesystem::path& path, const ModelOptions& options,
                 const OpCatalog& ops);

}  // namespace firstdiff
