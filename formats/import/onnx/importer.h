// Translates an ONNX model into a graph, one layer for each node.
#pragma once

#include "formats/import/model/model.h"
#include "formats/import/onnx/onnx_file.h"

namespace firstdiff {

Model translate_onnx(const std::filesystem::path& path, OnnxFile file, const ModelOptions& options,
                     const OpCatalog& ops);

}  // namespace firstdiff
