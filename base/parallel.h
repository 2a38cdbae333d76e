// Loops spread over the cores.
#pragma once

#include <cstdint>
#include <functional>

namespace firstdiff {

/// The cores that this process may use, up to 32.
int thread_count();

/// Calls body(item, slot) for each item in [0, count), handing items out in rising order. No two
/// calls run at once with the same slot, which is below thread_count(). The first exception stops
/// the loop and is rethrown.
void parallel_for(int64_t count, const std::function<void(int64_t item, int slot)>& body);

}  // namespace firstdiff
