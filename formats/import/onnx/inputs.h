// The inputs of an ONNX graph: their symbolic dimensions, and where their values come from.
#pragma once

#include "formats/import/onnx/tensors.h"

namespace firstdiff {

/// Adds the graph's inputs as sources and its initializers as constants, after --input and --shape.
void add_onnx_inputs(const OnnxFile& file, ModelBuilder& builder, OnnxTensors& tensors);

/// Whether `shape` has the declared rank and fixed sizes.
bool fits_declaration(const OnnxValue& value, const Shape& shape);

/// "[batch, 3, 224, 224]".
std::string declared_shape_text(const OnnxValue& value);

}  // namespace firstdiff
