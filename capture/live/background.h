// One piece of the core's work that goes on while Python prepares its next call.
#pragma once

#include <functional>

namespace firstdiff::live {

/// The work must not throw. Call wait_for_background() before anything else in the core.
void start_in_background(std::function<void()> work);
void wait_for_background();

}  // namespace firstdiff::live
