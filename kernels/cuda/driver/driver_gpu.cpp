#include "kernels/cuda/driver/driver_gpu.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/anonymous.h"
#include "base/error.h"
#include "base/profile.h"
#include "kernels/cuda/driver/machine_code.h"

namespace firstdiff::cuda {
namespace {

constexpr size_t kBlockStep = 512;
constexpr size_t kMaxCacheBytes = size_t{2} << 30;
constexpr size_t kGuestCacheBytes = size_t{32} << 20;

constexpr std::array kPtxRefusals{
    cu::kInvalidImage,        cu::kNoBinaryForGpu,        cu::kInvalidPtx,
    cu::kJitCompilerNotFound, cu::kUnsupportedPtxVersion, cu::kJitCompilationDisabled};

size_t block_size(int64_t bytes) {
  if (bytes < 0) fail("cannot allocate {} bytes", bytes);
  return (std::max<size_t>(static_cast<size_t>(bytes), 1) + kBlockStep - 1) / kBlockStep *
         kBlockStep;
}

}  // namespace

DriverGpu::DriverGpu(const DriverApi& driver, int ordinal) : driver_(driver) {
  const Timed timed("starting the GPU");
  const int count = driver_.start();
  if (ordinal < 0 || ordinal >= count) {
    fail<StackUnavailable>("there is no cuda:{}; the driver sees {}", ordinal,
                           count_text(count, "GPU"));
  }
  driver_.get_device(&device_, ordinal);
  const int status = driver_.retain_context.status(&context_, device_);
  if (status == cu::kOutOfMemory) {
    fail<OutOfMemory>("out of GPU memory: other programs leave cuda:{} no room to start", ordinal);
  }
  if (status != 0) {
    fail<StackUnavailable>("cannot use cuda:{}: {}", ordinal, driver_.status_text(status));
  }
  enter();
  multiprocessors_ = driver_.attribute(device_, cu::kMultiprocessorCount);
  has_watchdog_ = driver_.attribute(device_, cu::kKernelTimeout) != 0;
  size_t free = 0;
  driver_.memory_info(&free, &total_bytes_);
  cache_limit_ = std::min(total_bytes_ / 16, kMaxCacheBytes);
}

DriverGpu::~DriverGpu() {
  driver_.set_context.quietly(context_);
  for (const auto& [bytes, block] : cache_) driver_.free.quietly(block);
}

void DriverGpu::enter() const { driver_.set_context(context_); }

void DriverGpu::wait(const char* what) const {
  // Under a watchdog, launches are sized by how long the last one took.
  if (!queueing_ || (is_guest_ && has_watchdog_))
    driver_.check(driver_.wait_for_stream.status(stream_), what);
}

void DriverGpu::join_stream(void* stream) {
  // A block may be reused at once, which is safe only within one stream.
  if (is_guest_ && stream != stream_) empty_cache();
  stream_ = stream;
  queueing_ = is_guest_ = true;
  cache_limit_ = kGuestCacheBytes;
}

void DriverGpu::without_waits(const std::function<void()>& work) {
  queueing_ = true;
  try {
    work();
  } catch (...) {
    queueing_ = false;
    driver_.wait_for_stream.quietly(nullptr);
    throw;
  }
  queueing_ = false;
  wait("the layers that ran back to back");
}

std::pair<int, int> DriverGpu::compute_capability() const {
  return {driver_.attribute(device_, cu::kComputeCapabilityMajor),
          driver_.attribute(device_, cu::kComputeCapabilityMinor)};
}

int64_t DriverGpu::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  enter();
  driver_.memory_info(&free, &total);
  return static_cast<int64_t>(free);
}

std::string DriverGpu::memory_text() const {
  return text("{} of {} are free", size_text(free_bytes()), size_text(total_bytes()));
}

Buffer DriverGpu::allocate(int64_t bytes) {
  const size_t size = block_size(bytes);
  void* block = nullptr;
  {
    const std::lock_guard lock(cache_mutex_);
    if (const auto cached = cache_.find(size); cached != cache_.end()) {
      block = cached->second;
      cached_bytes_ -= size;
      cache_.erase(cached);
    }
  }
  if (block == nullptr) {
    const Timed timed("allocating GPU memory");
    enter();
    int status = driver_.allocate.status(&block, size);
    if (status == cu::kOutOfMemory && empty_cache()) status = driver_.allocate.status(&block, size);
    if (status == cu::kOutOfMemory) {
      fail<OutOfMemory>("out of GPU memory: {} wanted, and {}", size_text(bytes), memory_text());
    }
    driver_.check(status, driver_.allocate.name());
  }
  return {static_cast<std::byte*>(block), [this, size](std::byte* used) { recycle(used, size); }};
}

// cuMemFree waits for the whole GPU, so blocks are kept for reuse. Only in without_waits() can work
// be pending on a block, and its next use is then queued behind that work.
void DriverGpu::recycle(void* block, size_t bytes) noexcept {
  const Timed timed("freeing GPU memory");
  driver_.set_context.quietly(context_);
  if (bytes > cache_limit_) {
    driver_.free.quietly(block);
    return;
  }
  const std::lock_guard lock(cache_mutex_);
  while (cached_bytes_ + bytes > cache_limit_) {
    const auto largest = std::prev(cache_.end());
    driver_.free.quietly(largest->second);
    cached_bytes_ -= largest->first;
    cache_.erase(largest);
  }
  cache_.emplace(bytes, block);
  cached_bytes_ += bytes;
}

bool DriverGpu::empty_cache() {
  enter();
  const std::lock_guard lock(cache_mutex_);
  for (const auto& [bytes, block] : cache_) driver_.free.quietly(block);
  cache_.clear();
  return std::exchange(cached_bytes_, 0) > 0;
}

Buffer DriverGpu::allocate_staging(int64_t bytes) {
  const Timed timed("pinning host memory");
  enter();
  void* block = nullptr;
  const int status = driver_.allocate_host.status(&block, block_size(bytes), 0);
  if (status == cu::kOutOfMemory) {
    fail<OutOfMemory>("out of host memory: cannot pin {} for transfers", size_text(bytes));
  }
  driver_.check(status, driver_.allocate_host.name());
  return {static_cast<std::byte*>(block), [this](std::byte* used) {
            driver_.set_context.quietly(context_);
            driver_.free_host.quietly(used);
          }};
}

Buffer DriverGpu::pin(std::span<std::byte> host) {
  const Timed timed("pinning host memory");
  enter();
  if (!driver_.pin.exists() ||
      driver_.pin.status(host.data(), host.size(), cu::kPinnedForAllContexts) != 0) {
    return nullptr;
  }
  return {host.data(), [this](std::byte* pinned) {
            driver_.set_context.quietly(context_);
            driver_.unpin.quietly(pinned);
          }};
}

template <class Transfer>
void DriverGpu::transfer(const char* what, int64_t bytes, const Transfer& start) {
  if (bytes <= 0) return;
  const Timed timed(what);
  enter();
  if (queueing_) return start(static_cast<size_t>(bytes), stream_);
  Handle stream;
  {
    const std::lock_guard lock(stream_mutex_);
    if (!idle_streams_.empty()) {
      stream = std::move(idle_streams_.back());
      idle_streams_.pop_back();
    }
  }
  if (!stream) {
    stream = make_handle(driver_.create_stream, driver_.destroy_stream, cu::kStreamNonBlocking);
  }
  start(static_cast<size_t>(bytes), stream.get());
  driver_.check(driver_.wait_for_stream.status(stream.get()), what);
  const std::lock_guard lock(stream_mutex_);
  idle_streams_.push_back(std::move(stream));
}

void DriverGpu::upload(void* to, std::span<const std::byte> from) {
  // The driver copies pageable memory before it returns, but reads pinned memory later.
  const std::vector<std::byte> pageable(from.begin(), queueing_ ? from.end() : from.begin());
  if (queueing_) from = pageable;
  transfer("a copy to the GPU", std::ssize(from),
           [&](size_t size, void* stream) { driver_.upload(to, from.data(), size, stream); });
}

void DriverGpu::download(std::span<std::byte> to, const void* from) {
  constexpr int64_t kSmallDownload = 64 << 10;
  if (is_guest_ && !to.empty() && std::ssize(to) <= kSmallDownload) {
    // A recording waits for several of these at each operator, and pinned memory halves their time.
    const std::lock_guard lock(landing_mutex_);
    if (!landing_) landing_ = allocate_staging(kSmallDownload);
    transfer("a small copy from the GPU", std::ssize(to), [&](size_t size, void* stream) {
      driver_.download(landing_.get(), from, size, stream);
      driver_.wait_for_stream(stream);
    });
    std::copy_n(landing_.get(), to.size(), to.begin());
    return;
  }
  transfer("a copy from the GPU", std::ssize(to),
           [&](size_t size, void* stream) { driver_.download(to.data(), from, size, stream); });
  if (queueing_) driver_.wait_for_stream(stream_);
}

void DriverGpu::copy(void* to, const void* from, int64_t bytes) {
  transfer("a copy within the GPU", bytes,
           [&](size_t size, void* stream) { driver_.copy(to, from, size, stream); });
}

void DriverGpu::fill(void* to, uint8_t byte, int64_t bytes) {
  transfer("filling GPU memory", bytes,
           [&](size_t size, void* stream) { driver_.fill(to, byte, size, stream); });
}

bool DriverGpu::enable_peer_access(const DriverGpu& peer) {
  int possible = 0;
  driver_.can_reach_peer(&possible, device_, peer.device_);
  if (possible == 0) return false;
  enter();
  const int status = driver_.reach_peer.status(peer.context_, 0);
  if (status == cu::kTooManyPeers) return false;
  if (status != cu::kPeerAccessAlreadyEnabled) driver_.check(status, driver_.reach_peer.name());
  return true;
}

void DriverGpu::copy_to_peer(const DriverGpu& peer, void* to, const void* from, int64_t bytes) {
  enable_peer_access(peer);
  transfer("a copy between GPUs", bytes, [&](size_t size, void* stream) {
    driver_.copy_to_peer(to, peer.context_, from, context_, size, stream);
  });
  if (queueing_) driver_.wait_for_stream(stream_);  // The peer's streams do not wait for this one.
}

DriverGpu::Module& DriverGpu::module(const char* ptx) {
  if (const auto known = modules_.find(ptx); known != modules_.end()) return known->second;
  const Timed timed("loading our kernels");
  void* loaded = nullptr;
  const auto load_image = [&](const char* image) {
    int status = driver_.load_module.status(&loaded, image);
    if (status == cu::kOutOfMemory && empty_cache()) {
      status = driver_.load_module.status(&loaded, image);
    }
    if (status == cu::kOutOfMemory) {
      fail<OutOfMemory>("out of GPU memory while loading firstdiff's kernels: {}", memory_text());
    }
    return status;
  };
  // A driver may refuse the machine code of a toolkit that is newer than itself.
  const auto [major, minor] = compute_capability();
  const std::string_view code = machine_code(ptx, 10 * major + minor);
  const int status = !code.empty() && load_image(code.data()) == 0 ? 0 : load_image(ptx);
  if (std::ranges::find(kPtxRefusals, status) != kPtxRefusals.end()) {
    ptx_failure_ = driver_.status_text(status);
    return modules_[ptx];
  }
  driver_.check(status, driver_.load_module.name());
  return modules_[ptx] = {Handle(loaded, Release{&driver_.unload_module}), {}};
}

bool DriverGpu::load(const char* ptx) {
  enter();
  const std::lock_guard lock(module_mutex_);
  return module(ptx).handle != nullptr;
}

std::string DriverGpu::ptx_failure() {
  const std::lock_guard lock(module_mutex_);
  return ptx_failure_;
}

void* DriverGpu::function(const char* ptx, const char* kernel) {
  const std::lock_guard lock(module_mutex_);
  Module& loaded = module(ptx);
  if (!loaded.handle) fail<DeviceFault>("kernel {} did not load: {}", kernel, ptx_failure_);
  void*& known = loaded.functions[kernel];
  if (known == nullptr) driver_.get_function(&known, loaded.handle.get(), kernel);
  return known;
}

void DriverGpu::enqueue(void* kernel, int64_t blocks, int threads, const void* argument,
                        void* stream) const {
  driver_.launch(kernel, static_cast<unsigned>(blocks), 1, 1, static_cast<unsigned>(threads), 1, 1,
                 0, stream, &argument, nullptr);
}

void DriverGpu::launch(const char* ptx, const char* kernel, int64_t blocks, int threads,
                       const void* argument) {
  if (blocks == 0) return;
  if (blocks < 0 || blocks > std::numeric_limits<int32_t>::max()) {
    fail<DeviceFault>("kernel {} cannot have {} blocks", kernel, blocks);
  }
  enter();
  void* entry = function(ptx, kernel);
  const auto start = [&] {
    return driver_.launch.status(entry, static_cast<unsigned>(blocks), 1, 1,
                                 static_cast<unsigned>(threads), 1, 1, 0, stream_, &argument,
                                 nullptr);
  };
  // A kernel's first launch allocates its threads' stacks.
  int status = start();
  if (status == cu::kOutOfMemory && empty_cache()) status = start();
  const std::string what = text("firstdiff's kernel {}", kernel);
  const Timed timed(what);
  if (status == cu::kOutOfMemory) {
    fail<OutOfMemory>("out of GPU memory while starting {}: {}", what, memory_text());
  }
  driver_.check(status, what.c_str());
  wait(what.c_str());
}

void DriverGpu::describe(StackDescription& stack) {
  // Nothing here needs the context, which a device fault may have killed.
  int cuda_version = 0;
  driver_.get_version(&cuda_version);

  stack.backend = "cuda";
  stack.device = driver_.name_of(device_);
  stack.driver = driver_.release();
  if (stack.driver.empty()) stack.driver = "for CUDA " + cuda_version_text(cuda_version);
  stack.libraries.push_back({"driver", stack.driver, anonymous(driver_.library().file().string())});
  const auto [major, minor] = compute_capability();
  stack.properties["compute_capability"] = text("{}.{}", major, minor);
  stack.properties["multiprocessors"] = std::to_string(multiprocessors_);
  stack.properties["driver_cuda_version"] = cuda_version_text(cuda_version);
  const std::lock_guard lock(module_mutex_);
  if (!ptx_failure_.empty()) {
    stack.warnings.push_back(
        text("some of firstdiff's own kernels ran on the CPU, since the driver refused them: {}",
             ptx_failure_));
  }
}

}  // namespace firstdiff::cuda
