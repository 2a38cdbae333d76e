// Uploads whose arrival is checked, so that a faulty bus is not taken for a faulty layer.
#pragma once

#include "kernels/core/device.h"

namespace firstdiff {

[[noreturn]] void fail_corrupt_transfer(int64_t bytes);

/// Throws CorruptTransfer unless uploaded bytes have the digests that they had on the host.
void verify_upload(Device& device, const void* data, int64_t bytes,
                   const std::vector<uint64_t>& digests);

void upload_verified(Device& device, void* to, std::span<const std::byte> from);

}  // namespace firstdiff
