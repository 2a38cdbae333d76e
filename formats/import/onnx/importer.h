// Translates an ONNX model into a graph, one layer for each node.
#pragma once

#include "formats/import/model/model.h"

namespace firstdiff {

Model load_onnx_model(const std::filesystem::path& path, const ModelOptions& options,
                      const OpCatalog& ops);

}  // namespace firstdiff
