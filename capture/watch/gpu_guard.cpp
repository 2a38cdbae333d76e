// Queues the kernels of kernels/cuda/gpu_kernels/guard_kernels.cu on PyTorch's stream.
//
// The reserve, to which a caught call's operands are copied, is pinned host memory, so it takes
// none of the GPU's. Only a call whose operands are too large for it is waited for.
#include <algorithm>
#include <atomic>
#include <bit>

#include "capture/live/guest.h"
#include "capture/watch/device_guards.h"
#include "kernels/cuda/gpu_kernels/arguments.h"

namespace firstdiff::watch {
namespace {

constexpr int64_t kSmallestReserve = int64_t{16} << 20;
constexpr int64_t kLargestReserve = int64_t{2} << 30;
constexpr int64_t kReserveStep = int64_t{256} << 20;
constexpr int64_t kBytesPerBlock = int64_t{64} * kBlockThreads;

int64_t power_of_two_above(int64_t bytes) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
}

class GpuGuard final : public DeviceGuard {
 public:
  explicit GpuGuard(cuda::DriverGpu& gpu) : gpu_(gpu) {
    const char* ptx = live::require_kernels(gpu, "guard_kernels");
    prepare_ = {gpu.function(ptx, "prepare_few"), gpu.function(ptx, "prepare_many")};
    check_ = {gpu.function(ptx, "check_few"), gpu.function(ptx, "check_many")};
    claims_ = gpu.allocate(sizeof(GuardClaims));
    catches_ = gpu.allocate_staging(2 * sizeof(GuardCatch));
    made_log_ = gpu.allocate_staging(sizeof(MadeLog));
    std::fill_n(made_log_.get(), sizeof(MadeLog), std::byte{0});
    clear_catches();
  }

  void prepare(GuardRequest& request, GuardLease& lease) override {
    gpu_.enter();
    if (request.early_bytes <= early_limit && request.early_bytes > lease.early_bytes)
      grow_early_copies(lease, request.early_bytes);
    lease.has_copies = request.early_bytes <= lease.early_bytes;
    complete(request, lease);
    launch(prepare_, request, lease, blocks_for(request.early_bytes));
  }

  void check(GuardRequest& request, GuardLease& lease) override {
    gpu_.enter();
    const bool can_keep = has_all_inputs(request, lease);
    if (can_keep && request.reserve_bytes > reserve_bytes_) grow_reserve(request.reserve_bytes);
    const bool fits = request.reserve_bytes <= reserve_bytes_;
    if (can_keep && fits) request.call.reserve = reserve_.get();
    complete(request, lease);
    const int64_t input_bytes = request.operands[request.call.inputs].reserve_at;
    launch(check_, request, lease, blocks_for(request.reserve_bytes - input_bytes));
    if (can_keep && !fits) save_at_once(request);
  }

  [[nodiscard]] std::array<GuardCatch, 2> catches() const override {
    std::array<GuardCatch, 2> seen;
    for (int which = 0; which < 2; ++which) {
      if (std::atomic_ref(written_catch(which).serial).load(std::memory_order_acquire) != 0)
        seen.at(which) = written_catch(which);
    }
    return seen;
  }

  [[nodiscard]] const MadeLog& made_log() const override {
    return *reinterpret_cast<const MadeLog*>(made_log_.get());
  }

  void wait() override {
    gpu_.enter();
    for (const auto& lease : leases) gpu_.driver().wait_for_stream(lease->stream);
  }

  void rearm() override { clear_catches(); }

 private:
  struct Kernels {
    void* few = nullptr;
    void* many = nullptr;
  };

  [[nodiscard]] GuardCatch& written_catch(int which) const {
    return reinterpret_cast<GuardCatch*>(catches_.get())[which];
  }

  void clear_catches() {
    gpu_.enter();
    written_catch(kInfinityCatch) = written_catch(kNanCatch) = {};
    oversize_ = {};
    gpu_.driver().fill(claims_.get(), 0, sizeof(GuardClaims), nullptr);
    gpu_.driver().wait_for_stream(nullptr);
  }

  [[nodiscard]] int64_t blocks_for(int64_t bytes) const {
    return std::min(bytes / kBytesPerBlock + 1, int64_t{4} * gpu_.multiprocessors());
  }

  void grow_early_copies(GuardLease& lease, int64_t bytes) {
    gpu_.driver().wait_for_stream(lease.stream);
    lease.early_copies.reset();
    lease.early_bytes = 0;
    try {
      lease.early_copies = gpu_.allocate(power_of_two_above(bytes));
      lease.early_bytes = power_of_two_above(bytes);
    } catch (const OutOfMemory&) {
      early_limit = bytes - 1;
    }
  }

  void grow_reserve(int64_t bytes) {
    if (bytes > reserve_limit_) return;
    wait();
    if (std::ranges::any_of(catches(), &GuardCatch::serial)) return;
    const int64_t size = std::clamp(power_of_two_above(bytes), kSmallestReserve,
                                    (bytes + kReserveStep - 1) / kReserveStep * kReserveStep);
    try {
      reserve_ = gpu_.allocate_staging(size);
      reserve_bytes_ = size;
    } catch (const OutOfMemory&) {
      reserve_limit_ = reserve_bytes_;
    }
  }

  /// Fills in the addresses of our own memory, and uploads the operands if they are many.
  void complete(GuardRequest& request, GuardLease& lease) {
    if (!lease.scores) {
      lease.scores = gpu_.allocate(sizeof(GuardScores));
      gpu_.driver().fill(lease.scores.get(), 0, sizeof(GuardScores), lease.stream);
    }
    use_early_copies(request, lease);
    request.call.scores = reinterpret_cast<GuardScores*>(lease.scores.get());
    request.call.claims = reinterpret_cast<GuardClaims*>(claims_.get());
    request.call.made_log = reinterpret_cast<MadeLog*>(made_log_.get());
    request.call.catches = &written_catch(0);
    if (has_few(request)) return;
    const auto table = std::as_bytes(std::span(request.operands));
    if (std::ssize(table) > lease.table_bytes) {
      gpu_.driver().wait_for_stream(lease.stream);
      lease.table = gpu_.allocate(power_of_two_above(std::ssize(table)));
      lease.table_bytes = power_of_two_above(std::ssize(table));
    }
    // The driver would wait for the stream before it uploads more than 64 KiB of pageable memory.
    constexpr size_t kPiece = 32 << 10;
    for (size_t at = 0; at < table.size(); at += kPiece) {
      gpu_.driver().upload(lease.table.get() + at, &table[at], std::min(kPiece, table.size() - at),
                           lease.stream);
    }
  }

  static bool has_few(const GuardRequest& request) {
    return request.operands.size() <= kFewGuardedOperands;
  }

  void launch(const Kernels& kernels, const GuardRequest& request, const GuardLease& lease,
              int64_t blocks) {
    if (has_few(request)) {
      FewGuardedOperands arguments{request.call};
      std::ranges::copy(request.operands, arguments.operands.begin());
      return gpu_.enqueue(kernels.few, blocks, kBlockThreads, &arguments, lease.stream);
    }
    const ManyGuardedOperands arguments{request.call,
                                        reinterpret_cast<const GuardedOperand*>(lease.table.get())};
    gpu_.enqueue(kernels.many, blocks, kBlockThreads, &arguments, lease.stream);
  }

  void save_at_once(const GuardRequest& request) {
    const cuda::DriverApi& driver = gpu_.driver();
    driver.wait_for_stream(request.stream);
    for (int which = 0; which < 2; ++which) {
      if (written_catch(which).serial != request.call.serial) continue;
      oversize_.at(which) =
          saved_operands(request, [&](std::byte* to, const void* from, int64_t bytes) {
            if (bytes > 0) driver.download(to, from, static_cast<size_t>(bytes), request.stream);
          });
      driver.wait_for_stream(request.stream);
      written_catch(which).operands = oversize_.at(which).get();
    }
  }

  cuda::DriverGpu& gpu_;
  Kernels prepare_;
  Kernels check_;
  Buffer claims_;
  Buffer catches_;
  Buffer made_log_;
  Buffer reserve_;
  int64_t reserve_bytes_ = 0;
  int64_t reserve_limit_ = kLargestReserve;
  std::array<Buffer, 2> oversize_;
};

}  // namespace

std::unique_ptr<DeviceGuard> make_gpu_guard(int64_t gpu) {
  return std::make_unique<GpuGuard>(live::guest_gpu(gpu));
}

}  // namespace firstdiff::watch
