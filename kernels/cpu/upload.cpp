#include "kernels/cpu/upload.h"

#include "base/error.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {

void fail_corrupt_transfer(int64_t bytes) {
  fail<CorruptTransfer>(
      "a tensor of {} changed on its way between the host and a GPU: hardware suspected; run "
      "firstdiff doctor",
      size_text(bytes));
}

void verify_upload(Device& device, const void* data, int64_t bytes,
                   const std::vector<uint64_t>& digests) {
  if (!device.memory().is_host() && digests != device.digest(data, bytes)) {
    fail_corrupt_transfer(bytes);
  }
}

void upload_verified(Device& device, void* to, std::span<const std::byte> from) {
  device.memory().upload(to, from);
  if (!device.memory().is_host())
    verify_upload(device, to, std::ssize(from), cpu_device().digest(from.data(), std::ssize(from)));
}

}  // namespace firstdiff
