// The ONNX operators that firstdiff can translate.
#pragma once

#include "formats/import/onnx/translation.h"

namespace firstdiff {

/// Counts whatever rules the node out that shows without knowing shapes: its type, an attribute,
/// a mode or an output.
void find_unsupported(const OnnxNode& node, int64_t opset, const OnnxTensors& tensors,
                      Unsupported& unsupported);

/// Adds the layer, or for Constant the value, of a node that find_unsupported() has passed.
/// An If is the caller's to resolve.
void translate_node(const OnnxNode& node, int64_t opset, OnnxTensors& tensors);

}  // namespace firstdiff
