// What a changed decision chose on each side, and how close the two candidates were.
#pragma once

#include <functional>

#include "compare/align/distance.h"
#include "compare/align/pairing.h"
#include "compare/result/alignment.h"

namespace firstdiff::align {

/// All values of a view of one side, if they are to be had.
using ValuesOf = std::function<std::optional<Values>(size_t side, TensorId view)>;

/// `layers` made the decision, and `chosen` holds it. If only one side has such a layer, as when
/// the other is compiled, that side's gap is the margin. The result's `layer` is left to the
/// caller.
ChangedDecision describe_decision(const Runs& runs, const Row& layers, const Both<TensorId>& chosen,
                                  const ValuesOf& values_of_view);

}  // namespace firstdiff::align
