// All ops, by name.
#pragma once

#include "formats/model.h"
#include "kernels/backend.h"

namespace firstdiff {

struct Plan;

const OpCatalog& op_catalog();

/// False for an opaque layer, and for an op that only a later release knows.
bool is_known_op(const std::string& op);

/// Applies the shape rule of a known op to a call's operands.
Plan plan_of(const Call& call);

/// Throws unless each layer of a known op has the outputs that its shape rule gives. Kernels trust
/// shapes, so a graph from a file must pass this, after validate(), before any of them runs.
void check_layers(const Graph& graph);

}  // namespace firstdiff
