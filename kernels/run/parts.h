// Layers whose outputs are each computed by another op (Plan::parts).
#pragma once

#include <functional>

#include "formats/core/findings.h"
#include "kernels/core/backend.h"
#include "kernels/core/memory.h"
#include "kernels/shapes/part.h"

namespace firstdiff {

/// Hands each part of the layer to `run`. Empty if the layer has no parts.
std::optional<Launch> run_parts(Memory& memory, const Call& call,
                                const std::function<Launch(const Call&)>& run);

/// Renumbers the outputs and operands in a part's finding to those of the whole call.
Finding finding_in_whole(Finding finding, const Part& part, const Call& whole, int64_t output);

/// The reverse, for evidence. What the part does not read is dropped.
std::vector<OperandExcerpt> evidence_in_part(const std::vector<OperandExcerpt>& evidence,
                                             const Part& part, const Call& whole, int64_t output);

}  // namespace firstdiff
