// The host's memory behind the Memory interface.
#pragma once

#include "kernels/memory.h"

namespace firstdiff {

Memory& host_memory();

}  // namespace firstdiff
