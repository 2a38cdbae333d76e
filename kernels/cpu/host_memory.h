// The host's memory behind the Memory interface.
#pragma once

#include "kernels/core/memory.h"

namespace firstdiff {

Memory& host_memory();

}  // namespace firstdiff
