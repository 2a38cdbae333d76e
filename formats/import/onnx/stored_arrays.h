// The weights of an ONNX file, for --weights, which has no inputs to import the model with.
#pragma once

#include "formats/import/model/model.h"

namespace firstdiff {

/// Every array that the file stores. If it leaves no size open, also those that importing it makes.
std::vector<ArrayPtr> onnx_weights(const std::filesystem::path& path, const OpCatalog& ops);

}  // namespace firstdiff
