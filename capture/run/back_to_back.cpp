#include "capture/run/back_to_back.h"

#include <algorithm>

#include "capture/run/arrangement.h"
#include "kernels/core/views.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff {
namespace {

/// A window is a group of layers run without waits. It holds all their outputs, hence the limits.
constexpr int64_t kWindowLayers = 64;
constexpr int64_t kWindowBytes = int64_t{2} << 30;

class RaceFinder {
 public:
  RaceFinder(const Graph& graph, Backend& backend, const std::vector<LayerRecord>& alone,
             const Tuning& tuning, Progress& progress)
      : graph_(graph), backend_(backend), alone_(alone), tuning_(tuning), progress_(progress) {
    for (const Source& source : graph.sources) {
      const Tensor& tensor = graph.tensor(source.tensor);
      if (tensor.version > 0) reloaded_.insert(tensor.storage);
    }
  }

  void run_pass(const GraphMemory::SourceLoader& loader) {
    GraphMemory memory(graph_, backend_.device(), loader);
    const std::set<int64_t> earlier_ends = std::exchange(ends_, {});
    for (int64_t first = 0; first < std::ssize(graph_.layers);) {
      if (!can_run(memory, first)) {
        memory.pass_over(first++);
        continue;
      }
      std::vector<Call> calls = prepare_window(memory, first, earlier_ends);
      run_window(memory, first, calls);
      first += std::ssize(calls);
      ends_.insert(first);
    }
  }

  [[nodiscard]] const std::map<int64_t, Finding>& races() const { return races_; }
  [[nodiscard]] int64_t followers() const { return std::ssize(followers_); }

 private:
  [[nodiscard]] bool can_run(const GraphMemory& memory, int64_t index) const {
    const std::vector<TensorId>& inputs = graph_.layers[index].inputs;
    return alone_[index].status == LayerStatus::kRan && !is_reused(graph_.layers[index]) &&
           std::ranges::all_of(inputs, [&](TensorId id) { return memory.known(id); });
  }

  /// Whether preparing the layer would load or mark memory that the window has yet to use.
  [[nodiscard]] bool disturbs(const Layer& layer, const std::set<StorageId>& used) const {
    const auto is_reloaded = [&](TensorId id) {
      return id != kNoTensor && used.contains(graph_.tensor(id).storage) &&
             reloaded_.contains(graph_.tensor(id).storage);
    };
    const auto is_marked = [&](const Output& output) {
      const Tensor& to = graph_.tensor(output.tensor);
      const auto in_place = [&](TensorId id) {
        return id != kNoTensor && graph_.tensor(id).storage == to.storage &&
               graph_.tensor(id).offset == to.offset;
      };
      return is_reloaded(output.tensor) ||
             (used.contains(to.storage) && std::ranges::none_of(layer.inputs, in_place));
    };
    return std::ranges::any_of(layer.inputs, is_reloaded) ||
           std::ranges::any_of(layer.outputs, is_marked);
  }

  /// No window ends where one ended in the last pass, so every pair of neighbours shares a window.
  std::vector<Call> prepare_window(GraphMemory& memory, int64_t first,
                                   const std::set<int64_t>& earlier_ends) {
    std::vector<Call> calls;
    std::set<StorageId> used;
    int64_t bytes = 0;
    for (int64_t index = first; index < std::ssize(graph_.layers); ++index) {
      const Layer& layer = graph_.layers[index];
      const bool full = bytes >= kWindowBytes || index - first >= kWindowLayers;
      if ((full && !earlier_ends.contains(index)) || !can_run(memory, index) ||
          disturbs(layer, used))
        break;
      progress_.enter(index, Phase::kPreparing);
      calls.push_back(memory.prepare(index));
      for (const TensorId id : layer.inputs) {
        if (id != kNoTensor) used.insert(graph_.tensor(id).storage);
      }
      for (const Output& output : layer.outputs) {
        used.insert(graph_.tensor(output.tensor).storage);
        bytes += byte_count(graph_.tensor(output.tensor).type);
        memory.set(output.tensor, std::nullopt);
      }
    }
    return calls;
  }

  /// Points each view that a `later` layer overwrites at new memory, which `buffers` then owns.
  std::vector<View> with_room_for_copies(std::vector<View> views, std::span<const Call> later,
                                         std::vector<Buffer>& buffers) {
    for (View& view : views) {
      const auto overwrites = [&](const Call& call) {
        return std::ranges::any_of(call.outputs,
                                   [&](const View& output) { return overlap(view, output); });
      };
      if (std::ranges::any_of(later, overwrites))
        view.data = buffers.emplace_back(backend_.device().memory().allocate(reach_of(view))).get();
    }
    return views;
  }

  void copy_aside(const std::vector<View>& to, const std::vector<View>& from) {
    for (size_t i = 0; i < to.size(); ++i) {
      if (to[i].data != from[i].data)
        backend_.device().memory().copy(to[i].data, from[i].data, reach_of(from[i]));
    }
  }

  void run_window(GraphMemory& memory, int64_t first, std::span<const Call> calls) {
    std::vector<Buffer> buffers;
    std::vector<Call> kept;
    for (size_t i = 0; i < calls.size(); ++i) {
      kept.push_back({calls[i].layer,
                      with_room_for_copies(calls[i].inputs, calls.subspan(i), buffers),
                      with_room_for_copies(calls[i].outputs, calls.subspan(i + 1), buffers)});
    }
    std::vector<Launch> launches;
    progress_.enter(first, Phase::kRunningWithOthers);
    backend_.run_without_waits(std::ssize(calls), [&] {
      for (size_t i = 0; i < calls.size(); ++i) {
        copy_aside(kept[i].inputs, calls[i].inputs);
        launches.push_back(run_arranged(backend_, calls[i], tuning_));
        copy_aside(kept[i].outputs, calls[i].outputs);
      }
    });
    for (int64_t i = 0; i < std::ssize(calls); ++i) {
      progress_.enter(first + i, Phase::kJudging);
      if (i > 0) followers_.insert(first + i);
      judge_layer(memory, first + i, kept[i], launches[i].method);
      memory.retire(first + i);
    }
  }

  void judge_layer(GraphMemory& memory, int64_t index, const Call& call, Method method) {
    if (alone_[index].finding.verdict != Verdict::kRounding || races_.contains(index)) return;
    std::vector<uint64_t> digests;
    for (const auto* views : {&call.inputs, &call.outputs}) {
      for (const View& view : *views) {
        if (view.present())
          digests.push_back(
              combined_digest(type_of(view), Packed(backend_.device(), view).digests()));
      }
    }
    Finding finding;
    if (seen_.emplace(index, digests).second) finding = judge(backend_.device(), call, method);
    const std::vector<std::string> strays = stray_writes(memory, *call.layer);
    if (!is_failure(finding.verdict) && strays.empty()) return;
    finding.verdict = Verdict::kUnstable;
    finding.diagnosis.insert(finding.diagnosis.end(), strays.begin(), strays.end());
    finding.diagnosis.emplace_back(
        "It is right when each layer is waited for, and went wrong back to back (--no-sync).");
    races_[index] = std::move(finding);
  }

  const Graph& graph_;
  Backend& backend_;
  const std::vector<LayerRecord>& alone_;
  const Tuning& tuning_;
  Progress& progress_;
  std::set<StorageId> reloaded_;  ///< Storages that a source changes between two layers.
  std::set<int64_t> ends_;        ///< Where the windows of this pass end.
  std::set<int64_t> followers_;   ///< Layers that have started with no wait for the one before.
  std::set<std::pair<int64_t, std::vector<uint64_t>>> seen_;  ///< Operands that were judged.
  std::map<int64_t, Finding> races_;
};

}  // namespace

std::map<int64_t, Finding> find_races(const Graph& graph, Backend& backend,
                                      const GraphMemory::SourceLoader& loader,
                                      const std::vector<LayerRecord>& alone,
                                      const RunOptions& options, Progress& progress, Notes& notes) {
  RaceFinder finder(graph, backend, alone, options.tuning, progress);
  const int64_t passes = std::max<int64_t>(options.repeat, 2);
  for (int64_t pass = 0; pass < passes; ++pass) finder.run_pass(loader);
  notes.push_back(
      backend.device().memory().is_host()
          ? text("--no-sync ran the layers {} more times, but on the CPU no two can overlap",
                 passes)
          : text("--no-sync ran the layers {} more times; {} of {} started with no wait for the "
                 "one before",
                 passes, finder.followers(), graph.layers.size()));
  return finder.races();
}

}  // namespace firstdiff
