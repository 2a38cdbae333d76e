// Replacing an If by the branch that it takes.
#pragma once

#include "formats/import/onnx/tensors.h"

namespace firstdiff {

/// The nodes of the branch, and then one that copies to each of the If's outputs. A tensor whose
/// name is also used outside the branch becomes OUTPUT/NAME, after the If's first output.
std::vector<OnnxNode> taken_branch(const OnnxNode& node, int64_t opset, OnnxTensors& tensors);

}  // namespace firstdiff
