// What a changed decision chose on each side, and how close the two candidates were.
#pragma once

#include <functional>

#include "compare/align/distance.h"
#include "compare/align/pairing.h"
#include "compare/result/alignment.h"

namespace firstdiff::align {

/// A decision of the two programs. One side may lack its layer, as when that side is compiled.
struct Decided {
  Row layers{};
  Both<TensorId> chosen{};

  /// A side that has the layer.
  [[nodiscard]] size_t side() const { return leading_side(layers); }
};

/// All values of a view of one side, if they are to be had.
using ValuesOf = std::function<std::optional<Values>(size_t side, TensorId view)>;

/// The result's `layer` is left to the caller.
ChangedDecision describe_decision(const Runs& runs, const Decided& decided,
                                  const ValuesOf& values_of_view);

}  // namespace firstdiff::align
