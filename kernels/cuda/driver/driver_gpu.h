// The Gpu interface on the driver API.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "formats/core/stack.h"
#include "kernels/cuda/driver/driver_api.h"
#include "kernels/cuda/driver/gpu.h"

namespace firstdiff::cuda {

/// Kernels, ours and the libraries', run on the default stream. Transfers take a stream from a pool
/// of non-blocking ones, so they wait neither for a kernel nor for each other.
class DriverGpu final : public Gpu {
 public:
  /// Throws StackUnavailable, or OutOfMemory if the GPU has no room for a context.
  DriverGpu(const DriverApi& driver, int ordinal);
  DriverGpu(const DriverGpu&) = delete;
  DriverGpu& operator=(const DriverGpu&) = delete;
  ~DriverGpu() override;

  [[nodiscard]] bool is_host() const override { return false; }
  Buffer allocate(int64_t bytes) override;
  Buffer allocate_staging(int64_t bytes) override;
  Buffer pin(std::span<std::byte> host) override;
  void upload(void* to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, const void* from) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void fill(void* to, uint8_t byte, int64_t bytes) override;

  /// Turns on this GPU's access to the memory of `peer`. Returns whether that is possible.
  bool enable_peer_access(const DriverGpu& peer);

  /// Copies as frameworks do: directly with peer access, and otherwise as the driver chooses.
  void copy_to_peer(const DriverGpu& peer, void* to, const void* from, int64_t bytes);

  bool load(const char* ptx) override;
  void launch(const char* ptx, const char* kernel, int64_t blocks, int threads,
              const void* argument) override;
  [[nodiscard]] int multiprocessors() const override { return multiprocessors_; }
  [[nodiscard]] bool has_watchdog() const override { return has_watchdog_; }

  /// Why load() last returned false.
  [[nodiscard]] std::string ptx_failure();

  /// The major and minor numbers.
  [[nodiscard]] std::pair<int, int> compute_capability() const;

  /// Makes the context current on the calling thread, as the libraries need.
  void enter() const;

  /// Waits for the default stream. `what` names the work in the error.
  void wait(const char* what) const;

  /// While `work` runs, wait() does nothing, transfers take the default stream, and only downloads
  /// are waited for.
  void without_waits(const std::function<void()>& work);

  /// For a process that is not ours. From now on kernels and transfers are queued on its stream, as
  /// within without_waits(), and little memory is kept for reuse.
  void join_stream(void* stream);

  /// A kernel of a module that load() has taken, for enqueue().
  void* function(const char* ptx, const char* kernel);

  /// Launches on this stream and waits for nothing. The context must be current.
  void enqueue(void* kernel, int64_t blocks, int threads, const void* argument, void* stream) const;

  [[nodiscard]] const DriverApi& driver() const { return driver_; }

  /// Frees the blocks that were kept for reuse. Returns whether there were any.
  bool empty_cache();

  [[nodiscard]] int64_t free_bytes() const override;
  [[nodiscard]] int64_t total_bytes() const { return static_cast<int64_t>(total_bytes_); }

  /// "12 GB of 85 GB are free".
  [[nodiscard]] std::string memory_text() const;

  /// Fills in everything except the libraries and the environment.
  void describe(StackDescription& stack);

 private:
  struct Module {
    Handle handle;  ///< Null if the PTX did not load.
    std::map<std::string, void*> functions;
  };

  void recycle(void* block, size_t bytes) noexcept;
  Module& module(const char* ptx);

  template <class Transfer>
  void transfer(const char* what, int64_t bytes, const Transfer& start);

  const DriverApi& driver_;
  int device_ = 0;
  void* context_ = nullptr;  ///< The primary context, kept until exit for the libraries' sake.
  int multiprocessors_ = 0;
  bool has_watchdog_ = false;
  size_t total_bytes_ = 0;
  size_t cache_limit_ = 0;
  bool queueing_ = false;
  bool is_guest_ = false;
  void* stream_ = nullptr;  ///< That of kernels, and of transfers that are queued.

  std::mutex cache_mutex_;
  std::multimap<size_t, void*> cache_;
  size_t cached_bytes_ = 0;

  std::mutex landing_mutex_;
  Buffer landing_;

  std::mutex stream_mutex_;
  std::vector<Handle> idle_streams_;

  std::mutex module_mutex_;
  std::map<const char*, Module> modules_;
  std::string ptx_failure_;
};

}  // namespace firstdiff::cuda
