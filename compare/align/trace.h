// Walking two recordings side by side, to find where rounding no longer explains their difference.
#pragma once

#include <functional>

#include "compare/align/ledger.h"

namespace firstdiff::align {

struct TraceHooks {
  std::function<bool(int64_t row)> has_fault;  ///< Whether the referee objects to either side.
  std::function<void(int64_t row)> enter;
};

Trace trace(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks);

}  // namespace firstdiff::align
