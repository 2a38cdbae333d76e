// The ONNX operators that firstdiff can translate.
#pragma once

#include "formats/import/onnx/translation.h"

namespace firstdiff {

/// Adds to `unsupported` each reason not to run the node that shows without knowing shapes: its
/// type, an attribute, a mode or an output.
void find_unsupported(const OnnxNode& node, int64_t opset, const OnnxTensors& tensors,
                      UnsupportedKinds& unsupported);

/// Adds the layer of a node that find_unsupported() has passed, or the value of a Constant. The
/// caller must resolve an If.
void translate_node(const OnnxNode& node, int64_t opset, OnnxTensors& tensors);

}  // namespace firstdiff
