// All ops, by name.
#pragma once

#include "formats/import/model/model.h"
#include "kernels/core/backend.h"

namespace firstdiff {

struct Plan;

std::vector<std::string> op_names();

/// A call whose operands have shapes and strides but no data.
Call call_without_data(const Graph& graph, const Layer& layer);

/// The call without the operands that only its framework needs.
Call own_operands(Call call);

/// False for an opaque layer, and for an op that only a later release knows.
bool is_known_op(const std::string& op);

/// Gradients of convolutions count too.
bool is_convolution(const std::string& op);

/// The gradient of attention counts too.
bool is_attention(const std::string& op);

/// Whether the tuning names one of cuDNN's APIs, and that choice affects this op.
bool names_api_for(const Tuning& tuning, const std::string& op);

/// Applies the shape rule to a call's operands. Throws Unsupported if the op is not known.
Plan plan_of(const Call& call);

/// Throws unless each layer of a known op has the outputs that its shape rule gives. Kernels trust
/// shapes, so a graph from a file must pass this, after validate(), before any of them runs.
void check_layers(const Graph& graph);

}  // namespace firstdiff
