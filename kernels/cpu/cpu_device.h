// firstdiff's own kernels on the host's cores.
#pragma once

#include "kernels/core/device.h"

namespace firstdiff {

/// It has no state, so any thread may use it at any time.
Device& cpu_device();

/// The digest of one chunk.
uint64_t digest_of_chunk(std::span<const std::byte> chunk);

}  // namespace firstdiff
