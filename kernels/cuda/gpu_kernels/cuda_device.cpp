// Starts our own kernels on a GPU.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <tuple>

#include "formats/core/sample.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/host_mirror.h"
#include "kernels/cuda/driver/gpu.h"
#include "kernels/cuda/gpu_kernels/arguments.h"
#include "kernels/cuda/gpu_kernels/ptx.h"
#include "kernels/reference/kernel.h"

namespace firstdiff {
namespace {

constexpr const char* kTensorKernels = "tensor_kernels";

/// A watchdog ends a kernel after 2 s at the soonest. Under one, launches aim at this time.
constexpr std::chrono::nanoseconds kShortLaunch = std::chrono::milliseconds(100);

/// One thread or tile adds this many terms in under half a second, even on a slow GPU.
constexpr int64_t kLongestWatchedSum = 1 << 17;

constexpr int64_t kMostDoubtful = 1 << 18;

/// How many terms one element or row has. They cannot be split among several launches.
int64_t terms_of(const Invocation& invocation) {
  if (invocation.kernel->product != nullptr)
    return invocation.kernel->product->size(invocation.reference.data()).depth;
  if (invocation.kernel->coded != nullptr)
    return invocation.kernel->coded->size(invocation.reference.data()).depth;
  // Later stages and outputs read the tables that the first stage has filled.
  if (invocation.kernel->stages > 0 && invocation.stage != 0) return 0;
  return invocation.operands.front().size / std::max<int64_t>(invocation.target().size, 1);
}

/// Whether it is a product that would keep few threads busy for long, such as that of one token.
bool is_thin_product(const Invocation& invocation) {
  constexpr int64_t kLeastDepth = int64_t{8} * kWarpThreads;
  return invocation.allow_tiles && invocation.kernel->product != nullptr &&
         is_float(invocation.target().dtype) && terms_of(invocation) >= kLeastDepth;
}

/// Whether a few threads would each go through many terms, as for the argmax of one token's logits.
bool is_quicker_on_cpu(const Invocation& invocation) {
  const auto is_small = [](const Operand& it) { return !it.present() || reach_of(it) <= 1 << 20; };
  return invocation.target().size <= 8 && terms_of(invocation) >= 4096 &&
         std::ranges::all_of(invocation.operands, is_small);
}

/// Where the results of one view of a `summarize` launch lie among all, in words.
struct SummaryPlace {
  int64_t kinds = 0;  ///< The digests follow, and then the sample.
  int64_t chunks = 0;
  int64_t sample_bytes = 0;

  [[nodiscard]] int64_t sample() const { return kinds + 1 + chunks; }
  [[nodiscard]] int64_t end() const { return sample() + math::divide_up(sample_bytes, 8); }
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(Gpu& gpu) : gpu_(gpu) {}

  Memory& memory() override { return gpu_; }

  std::vector<uint64_t> digest(const void* data, int64_t bytes) override {
    if (bytes == 0) return {};
    if (!usable(tensor_kernels_))
      return cpu_device().digest(HostMirror(*this).fetch(data, bytes), bytes);
    std::vector<uint64_t> digests(static_cast<size_t>(chunk_count(bytes)));
    const Buffer sums = put(std::span<const uint64_t>(digests));
    run("digest", std::ssize(digests) * kBlocksPerChunk,
        DigestArguments{data, bytes, kChunkBytes, reinterpret_cast<uint64_t*>(sums.get())});
    gpu_.download(std::as_writable_bytes(std::span(digests)), sums.get());
    return digests;
  }

  std::vector<ViewSummary> summarize(std::span<const SummaryRequest> requests) override {
    if (usable(tensor_kernels_)) return summarize_here(requests);
    HostMirror mirror(*this);
    std::vector<SummaryRequest> copies(requests.begin(), requests.end());
    for (SummaryRequest& copy : copies) copy.view = mirror.fetch(copy.view);
    return cpu_device().summarize(copies);
  }

  void generate(const Recipe& recipe, const View& to) override {
    if (usable(tensor_kernels_)) {
      run("generate", blocks_for(to.count()), PairArguments{operand_of(to), {}, recipe});
      return;
    }
    HostMirror mirror(*this);
    const View copy = mirror.fetch(to);
    cpu_device().generate(recipe, copy);
    mirror.put_back(to, copy);
  }

  void assign(const View& to, const View& from) override {
    if (to.dtype == from.dtype && is_contiguous(to) && is_contiguous(from)) {
      if (to.count() > 0) gpu_.copy(to.data, from.data, reach_of(to));
    } else if (usable(tensor_kernels_)) {
      run("assign", blocks_for(to.count()), PairArguments{operand_of(to), operand_of(from)});
    } else {
      HostMirror mirror(*this);
      const View copy = mirror.fetch(to);
      cpu_device().assign(copy, mirror.fetch(from));
      mirror.put_back(to, copy);
    }
  }

  Difference difference(const View& a, const View& b) override {
    if (!usable(tensor_kernels_)) {
      HostMirror mirror(*this);
      return cpu_device().difference(mirror.fetch(a), mirror.fetch(b));
    }
    std::vector<Difference> blocks(static_cast<size_t>(blocks_for(a.count())));
    const Buffer results = put(std::span<const Difference>(blocks));
    run("difference", std::ssize(blocks),
        PairArguments{
            operand_of(a), operand_of(b), {}, reinterpret_cast<Difference*>(results.get())});
    gpu_.download(std::as_writable_bytes(std::span(blocks)), results.get());
    Difference total;
    for (const Difference& block : blocks) total.merge(block);
    return total;
  }

  void compute(const Invocation& invocation) override {
    const Operand& to = invocation.target();
    const char* kernel = invocation.stage == Invocation::kNoStage ? "compute" : "compute_stage";
    if (!can_run(invocation, kernel)) {
      HostMirror mirror(*this);
      const Invocation copy = mirrored(invocation, mirror);
      cpu_device().compute(copy);
      mirror.put_back(to, copy.target());
    } else {
      run_op(invocation, kernel, Division::kElements);
    }
  }

  ErrorStatistics judge(const Invocation& invocation) override {
    constexpr std::array kKernels{"judge", "judge_thin", "judge_tiles"};
    Division division = is_thin_product(invocation) ? Division::kWarps : Division::kElements;
    if (invocation.tiled()) division = Division::kTiles;
    const char* kernel = kKernels.at(static_cast<size_t>(division));
    if (is_quicker_on_cpu(invocation) || !can_run(invocation, kernel))
      return judge_on_cpu(invocation);
    if (division == Division::kElements)
      return results_of(run_op(invocation, kernel, division)).statistics;

    const int64_t room = std::min(invocation.target().size, kMostDoubtful);
    const Buffer list = gpu_.allocate(room * int64_t{sizeof(int64_t)});
    DoubtfulElements doubtful{reinterpret_cast<int64_t*>(list.get()), room};
    JudgingResults results = results_of(run_op(invocation, kernel, division, doubtful));
    if (results.doubtful == 0) return results.statistics;
    if (!can_run(invocation, "judge")) return judge_on_cpu(invocation);
    doubtful.room = std::min(room, results.doubtful);
    results.statistics.merge(
        results_of(run_op(invocation, "judge", Division::kDoubtful, doubtful)).statistics);
    return results.statistics;
  }

 private:
  /// A thread for each element, a warp for each, a block for each tile, or a thread for each
  /// doubtful element.
  enum class Division { kElements, kWarps, kTiles, kDoubtful };

  JudgingResults results_of(const Buffer& arguments) {
    JudgingResults results;
    gpu_.download(std::as_writable_bytes(std::span(&results, 1)),
                  arguments.get() + offsetof(OpArguments, results));
    return results;
  }

  /// One block of memory holds the arguments, the jobs and the results, so that each goes one way
  /// in one transfer.
  std::vector<ViewSummary> summarize_here(std::span<const SummaryRequest> requests) {
    std::vector<SummaryPlace> places;
    int64_t words = 0;
    for (const auto& [view, with_sample] : requests) {
      const int64_t size = size_of(view.dtype);
      places.push_back({words, chunk_count(view.count() * size),
                        with_sample ? std::min(view.count(), kSampleSize) * size : 0});
      words = places.back().end();
    }
    const size_t header = sizeof(SummaryArguments) + requests.size() * sizeof(SummaryJob);
    std::vector<std::byte> block(header + words * 8);
    const Buffer buffer = gpu_.allocate(std::ssize(block));
    auto* results = reinterpret_cast<uint64_t*>(buffer.get() + header);
    SummaryArguments arguments{
        reinterpret_cast<const SummaryJob*>(buffer.get() + sizeof(SummaryArguments)), 0,
        kChunkBytes};
    int64_t blocks = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      const SummaryPlace& place = places[i];
      if (place.chunks == 0) continue;
      const SummaryJob job{operand_of(requests[i].view), blocks, results + place.kinds + 1,
                           results + place.kinds,
                           place.sample_bytes > 0 ? results + place.sample() : nullptr};
      std::memcpy(&block[sizeof arguments + arguments.count++ * sizeof job], &job, sizeof job);
      blocks += place.chunks * kBlocksPerChunk;
    }
    std::memcpy(block.data(), &arguments, sizeof arguments);
    std::vector<uint64_t> found(static_cast<size_t>(words));
    if (blocks > 0) {
      gpu_.upload(buffer.get(), block);
      launch(tensor_kernels_, "summarize", blocks, buffer);
      gpu_.download(std::as_writable_bytes(std::span(found)), results);
    }
    std::vector<ViewSummary> summaries;
    summaries.reserve(places.size());
    for (const SummaryPlace& place : places) {
      const auto* sample = reinterpret_cast<const std::byte*>(found.data() + place.sample());
      summaries.push_back({{found.begin() + place.kinds + 1, found.begin() + place.sample()},
                           static_cast<ValueKinds>(found[place.kinds]),
                           {sample, sample + place.sample_bytes}});
    }
    return summaries;
  }

  bool usable(const char* ptx) { return ptx != nullptr && gpu_.load(ptx); }

  bool can_run(const Invocation& invocation, const char* kernel) {
    return !(gpu_.has_watchdog() && terms_of(invocation) > kLongestWatchedSum) &&
           usable(embedded_kernel(invocation.kernel->module, kernel));
  }

  /// Enough blocks to fill the GPU several times over; the kernels loop over the rest.
  [[nodiscard]] int64_t blocks_for(int64_t items) const {
    return std::clamp<int64_t>(math::divide_up(items, kBlockThreads), 1,
                               int64_t{32} * gpu_.multiprocessors());
  }

  static int64_t tiles_of(const Invocation& invocation) {
    const ProductSize size = invocation.kernel->product->size(invocation.reference.data());
    return std::max<int64_t>(size.batches, 0) * math::divide_up(size.rows, kTileRows) *
           math::divide_up(size.columns, kTileColumns);
  }

  template <class T>
  Buffer put(std::span<const T> values) {
    Buffer buffer = gpu_.allocate(static_cast<int64_t>(values.size_bytes()));
    gpu_.upload(buffer.get(), std::as_bytes(values));
    return buffer;
  }

  void launch(const char* ptx, const char* kernel, int64_t blocks, const Buffer& arguments) {
    const void* pointer = arguments.get();
    if (blocks > 0) gpu_.launch(ptx, kernel, blocks, kBlockThreads, &pointer);
  }

  template <class Arguments>
  void run(const char* kernel, int64_t blocks, const Arguments& arguments) {
    launch(tensor_kernels_, kernel, blocks, put(std::span(&arguments, 1)));
  }

  /// Sends the arguments, the operands and the op in one block, and returns that block.
  Buffer run_op(const Invocation& invocation, const char* kernel, Division division,
                DoubtfulElements doubtful = {}) {
    const bool in_tiles = division == Division::kTiles;
    const int64_t threads_each = division == Division::kWarps ? kWarpThreads : 1;
    auto [first, end] = invocation.part();
    if (in_tiles || division == Division::kDoubtful)
      std::tie(first, end) = std::pair(0, in_tiles ? tiles_of(invocation) : doubtful.room);
    const int64_t wave = int64_t{gpu_.multiprocessors()} * (in_tiles ? 1 : kBlockThreads);
    Batch batch{first, std::min(end - first, gpu_.has_watchdog() ? wave : end)};

    const auto operands = std::as_bytes(std::span(invocation.operands));
    std::vector<std::byte> block(sizeof(OpArguments));
    block.insert(block.end(), operands.begin(), operands.end());
    block.insert(block.end(), invocation.reference.begin(), invocation.reference.end());
    Buffer buffer = gpu_.allocate(std::ssize(block));
    OpArguments arguments{invocation.settings,
                          buffer.get() + sizeof(OpArguments) + operands.size(),
                          invocation.stage,
                          invocation.failures,
                          batch,
                          doubtful};
    arguments.context.operands =
        reinterpret_cast<const Operand*>(buffer.get() + sizeof(OpArguments));
    std::memcpy(block.data(), &arguments, sizeof arguments);
    gpu_.upload(buffer.get(), block);
    for (;;) {
      const auto start = std::chrono::steady_clock::now();
      launch(embedded_kernel(invocation.kernel->module, kernel), kernel,
             in_tiles ? batch.count : blocks_for(batch.count * threads_each), buffer);
      batch.first += batch.count;
      if (batch.first >= end) return buffer;
      const bool was_short = std::chrono::steady_clock::now() - start < kShortLaunch;
      batch.count = std::min(was_short ? 2 * batch.count : std::max(batch.count / 2, wave),
                             end - batch.first);
      gpu_.upload(buffer.get() + offsetof(OpArguments, batch), std::as_bytes(std::span(&batch, 1)));
    }
  }

  static Invocation mirrored(Invocation invocation, HostMirror& mirror) {
    for (Operand& operand : invocation.operands) operand.data = mirror.fetch(operand).data;
    return invocation;
  }

  ErrorStatistics judge_on_cpu(const Invocation& invocation) {
    HostMirror mirror(*this);
    Invocation copy = mirrored(invocation, mirror);
    if (invocation.failures == nullptr) return cpu_device().judge(copy);
    const int64_t bytes = math::divide_up(invocation.target().size, 32) * 4;
    copy.failures = reinterpret_cast<uint32_t*>(mirror.fetch(invocation.failures, bytes));
    const ErrorStatistics statistics = cpu_device().judge(copy);
    mirror.put_back(invocation.failures, copy.failures, bytes);
    return statistics;
  }

  Gpu& gpu_;
  const char* tensor_kernels_ = embedded_ptx(kTensorKernels);
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(Gpu& gpu) { return std::make_unique<CudaDevice>(gpu); }

void keep_busy(Gpu& gpu, int64_t nanoseconds) {
  const char* ptx = embedded_ptx(kTensorKernels);
  if (ptx == nullptr || !gpu.load(ptx)) return;
  for (int64_t left = nanoseconds; left > 0; left -= kShortLaunch.count()) {
    const int64_t spell = std::min<int64_t>(left, kShortLaunch.count());
    gpu.launch(ptx, "idle", 1, 1, &spell);
  }
}

}  // namespace firstdiff
