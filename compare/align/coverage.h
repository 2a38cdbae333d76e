// Which layers a walk over two recordings has accounted for.
#pragma once

#include "compare/align/trace.h"

namespace firstdiff::align {

/// Sets Trace::vouched_for. `compared` has the results that were found to agree.
void vouch_for_rows(const Runs& runs, const Pairing& pairing, const Links& links,
                    std::span<const Both<TensorId>> compared, Trace& trace);

/// Adds to Trace::uncompared the steps that one side lacks.
void list_lone_steps(const Runs& runs, const Pairing& pairing, Trace& trace);

}  // namespace firstdiff::align
