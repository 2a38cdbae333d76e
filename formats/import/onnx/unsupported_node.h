// What becomes of a node that firstdiff cannot translate.
#pragma once

#include "formats/import/onnx/tensors.h"

namespace firstdiff {

/// Whether the node reads a tensor of which not even the type is known.
bool reads_unknown(const OnnxNode& node, const OnnxTensors& tensors);

/// Adds an opaque layer, which is neither run nor judged. An output that the recording holds lets
/// later nodes be judged. Any other is unknown.
void add_opaque_layer(const OnnxNode& node, OnnxTensors& tensors);

}  // namespace firstdiff
