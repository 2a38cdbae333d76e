// `device_copy`. The graph's memory is all on one GPU, so the operand is first brought to where the
// copy starts, and the result fetched from where it ends. Only the copy between them is under test.
#include "kernels/core/device_copy.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/upload.h"
#include "kernels/cuda/backend/library_ops.h"

namespace firstdiff::cuda {
namespace {

/// Copies through the host, and verifies both transfers.
void copy_verified(Device& to_device, std::byte* to, Device& from_device, const std::byte* from,
                   int64_t bytes) {
  constexpr int64_t kPart = 64 * kChunkBytes;
  std::vector<std::byte> part;
  for (int64_t at = 0; at < bytes; at += kPart) {
    part.resize(static_cast<size_t>(std::min(bytes - at, kPart)));
    from_device.memory().download(part, from + at);
    if (cpu_device().digest(part.data(), std::ssize(part)) !=
        from_device.digest(from + at, std::ssize(part))) {
      fail_corrupt_transfer(bytes);
    }
    upload_verified(to_device, to + at, part);
  }
}

/// Returns the route that the copy took.
std::string copy_under_test(Session& session, CopyEnds ends, CopyRoute route, std::byte* to,
                            const std::byte* from, int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  if (ends.from == kTheHost) {
    session.gpu(ends.to).upload(to, {from, size});
    return "upload";
  }
  DriverGpu& source = session.gpu(ends.from);
  if (ends.to == kTheHost) {
    source.download({to, size}, from);
    return "download";
  }
  DriverGpu& target = session.gpu(ends.to);
  if (route == CopyRoute::kStaged) {
    copy_through_host(target, to, source, from, bytes);
    return "staged";
  }
  source.copy_to_peer(target, to, from, bytes);
  return source.enable_peer_access(target) ? "direct" : "the driver's, without peer access";
}

}  // namespace

Launch run_device_copy(Session& session, const Call& call, const Tuning& tuning) {
  const CopyEnds ends = ends_of(*call.layer, tuning.copies);
  const auto device_at = [&](int end) -> Device& {
    return end == kTheHost ? cpu_device() : session.device(end);
  };
  Device& home = session.device();
  Device& source = device_at(ends.from);
  Device& target = device_at(ends.to);
  const View& output = call.outputs.at(0);
  const int64_t bytes = byte_count(type_of(output));
  const Buffer at_home = home.memory().allocate(bytes);
  const View packed = contiguous_view(at_home.get(), type_of(output));
  const auto bring = [&](const View& values, Device& device) {
    home.assign(packed, values);
    Buffer there = device.memory().allocate(bytes);
    copy_verified(device, there.get(), home, at_home.get(), bytes);
    return there;
  };
  const Buffer from = bring(call.inputs.at(0), source);
  const Buffer to = bring(output, target);  // Its marker bytes reveal unwritten elements.
  const std::string way =
      copy_under_test(session, ends, tuning.copies, to.get(), from.get(), bytes);
  copy_verified(home, at_home.get(), target, to.get(), bytes);
  home.assign(output, packed);
  return {.library = "driver",
          .algorithm = std::string(kCopyFrom) + ends.words(),
          .method = Method::kDirect,
          .settings = {{"route", way}}};
}

}  // namespace firstdiff::cuda
