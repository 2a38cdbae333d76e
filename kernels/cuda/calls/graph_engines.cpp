#include "kernels/cuda/calls/graph_engines.h"

#include <algorithm>
#include <exception>

#include "base/enum_names.h"
#include "base/profile.h"
#include "kernels/cuda/calls/library_attempt.h"

namespace firstdiff::cuda::graph {
namespace {

constexpr std::array kNoteNames{"tensor_cores", "narrowed_inputs",  "16_bit_sums",
                                "fft",          "nondeterministic", "winograd"};
constexpr int64_t kMostNotes = 64;
constexpr int64_t kMostKnobs = 16;

std::vector<Note> forbidden_notes(DType dtype, const Permissions& permissions) {
  std::vector<Note> notes{Note::kNarrowsInputs};
  if (dtype == DType::kFloat32 && !permissions.tf32) notes.push_back(Note::kTensorCores);
  if (!is_narrow_float(dtype) || !permissions.reduced_reduction) notes.push_back(Note::kNarrowSums);
  return notes;
}

/// No kernel runs while a plan is made, so an error there, such as the compiler's, is no crash.
template <class Work>
auto planning(const Work& work) {
  const Timed timed("choosing cuDNN's engines");
  try {
    return work();
  } catch (const DeviceFault& error) {
    throw Unsupported(error.what());
  }
}

/// The knobs are written as cuDNN's logs and errata files have them.
std::string engine_name(const Descriptor& engine, const Descriptor& configuration) {
  std::string name = text("eng{}", engine.number(kEngineNumber));
  for (const Descriptor& knob : configuration.parts(kConfigurationKnobs, Kind::kKnob, kMostKnobs))
    name += text("_k{}={}", knob.values<int>(kKnobType, 1).at(0), knob.number(kKnobValue));
  return name;
}

class EngineSearch {
 public:
  EngineSearch(LibraryAttempt& attempt, const OperationGraph& graph, DType dtype)
      : attempt_(attempt),
        graph_(graph),
        dtype_(dtype),
        forbidden_(forbidden_notes(dtype, attempt.permissions())) {}

  Launch run() {
    const PlanKey key{graph_.nodes(), forbidden_, attempt_.tuning().workspace_bytes};
    Plans& plans = session_.graph_plans();
    if (const auto known = plans.find(key); known != plans.end() && executes(known->second))
      return known->second.launch;
    planning([&] { describe_graph(); });
    for (const int heuristic : {kInstantHeuristic, kFallbackHeuristic}) {
      for (Descriptor& configuration : suggestions(heuristic)) {
        std::optional<Plan> plan = plan_for(std::move(configuration));
        if (!plan || !executes(*plan)) continue;
        // A plan that was chosen for lack of memory is not cached for later layers.
        if (out_of_memory_) return plan->launch;
        return plans.insert_or_assign(key, std::move(*plan)).first->second.launch;
      }
    }
    if (out_of_memory_) std::rethrow_exception(out_of_memory_);
    fail<Unsupported>(
        "cuDNN's graph API has no engine for it ({}); try --cudnn-api legacy",
        refusal_.empty() ? "its heuristic offers none of the permitted precision" : refusal_);
  }

 private:
  /// The last descriptor is the graph's own.
  void describe_graph() {
    std::vector<Descriptor>& all = *descriptors_;
    all.reserve(graph_.nodes().size() + 1);
    for (const Node& node : graph_.nodes()) all.emplace_back(cudnn_, node, all);
    std::vector<void*> operations;
    for (const int64_t node : graph_.operations()) operations.push_back(all[node].get());
    Descriptor& whole = all.emplace_back(cudnn_, Kind::kGraph);
    whole.set(kGraphOperations, operations);
    whole.set<void*>(kGraphHandle, {handle_});
    whole.finalize();
  }

  void refuse(const std::string& reason) {
    if (refusal_.empty()) refusal_ = reason;
  }

  std::vector<Descriptor> suggestions(int mode) {
    if (mode == kFallbackHeuristic && !cudnn_.version().is_at_least(8, 4)) return {};
    try {
      return planning([&] {
        Descriptor heuristic(cudnn_, Kind::kHeuristic);
        heuristic.set<void*>(kHeuristicGraph, {descriptors_->back().get()});
        heuristic.set<int>(kHeuristicMode, {mode});
        heuristic.finalize();
        return heuristic.parts(kHeuristicResults, Kind::kConfiguration,
                               heuristic.count(kHeuristicResults));
      });
    } catch (const Unsupported& error) {
      refuse(error.what());
      return {};
    }
  }

  /// Empty if the layer forbids its arithmetic.
  [[nodiscard]] std::optional<Launch> launch_of(const Descriptor& configuration) const {
    const Descriptor engine = configuration.part(kConfigurationEngine, Kind::kEngine);
    Launch launch{"cuDNN", engine_name(engine, configuration), Method::kDirect};
    std::vector<std::string> names;
    for (const Note note : engine.values<Note>(kEngineNotes, kMostNotes)) {
      if (static_cast<size_t>(note) >= kNoteNames.size()) continue;
      names.emplace_back(kNoteNames.at(static_cast<size_t>(note)));
      if (std::ranges::count(forbidden_, note) > 0) return std::nullopt;
      if (note == Note::kFft) launch.method = Method::kFft;
      if (note == Note::kWinograd) launch.method = Method::kWinograd;
    }
    launch.settings = {{"api", "graph"},
                       {"math", names.empty() ? "default" : join(names, ",")},
                       {"compute_type", name_of(compute_dtype(dtype_))}};
    return launch;
  }

  [[nodiscard]] Plan make_plan(Descriptor configuration, Launch launch) const {
    Descriptor executable(cudnn_, Kind::kPlan);
    executable.set<void*>(kPlanConfiguration, {configuration.get()});
    executable.set<void*>(kPlanHandle, {handle_});
    executable.finalize();
    const int64_t bytes = executable.number(kPlanWorkspace);
    if (const auto cap = attempt_.tuning().workspace_bytes; cap && bytes > *cap) {
      fail<Unsupported>("{} needs {} bytes of workspace, and {} are allowed", launch.algorithm,
                        bytes, *cap);
    }
    launch.settings["workspace_bytes"] = std::to_string(bytes);
    return {descriptors_, std::move(configuration), std::move(executable), bytes, launch};
  }

  std::optional<Plan> plan_for(Descriptor configuration) {
    try {
      return planning([&]() -> std::optional<Plan> {
        const std::optional<Launch> launch = launch_of(configuration);
        if (!launch) return std::nullopt;
        return make_plan(std::move(configuration), *launch);
      });
    } catch (const Unsupported& error) {
      refuse(error.what());
      return std::nullopt;
    }
  }

  void execute(const Plan& plan) {
    const Buffer workspace = session_.gpu().allocate(plan.workspace_bytes);
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (const auto& [id, address] : graph_.addresses()) {
      ids.push_back(id);
      addresses.push_back(address);
    }
    Descriptor bindings(cudnn_, Kind::kBindings);
    bindings.set(kBindingIds, ids);
    bindings.set(kBindingAddresses, addresses);
    bindings.set<void*>(kBindingWorkspace, {workspace.get()});
    bindings.finalize();
    session_.run(cudnn_.graph().execute, handle_, plan.executable.get(), bindings.get());
  }

  bool executes(const Plan& plan) {
    try {
      execute(plan);
      return true;
    } catch (const Unsupported& error) {
      refuse(error.what());
    } catch (const LibraryOutOfMemory&) {
      throw;
    } catch (const OutOfMemory&) {
      attempt_.substitute(text("no memory for the workspace of {}", plan.launch.algorithm));
      out_of_memory_ = std::current_exception();
    }
    return false;
  }

  LibraryAttempt& attempt_;
  const OperationGraph& graph_;
  DType dtype_;
  std::vector<Note> forbidden_;
  Session& session_ = attempt_.session();
  const CudnnApi& cudnn_ = session_.cudnn();
  void* handle_ = session_.cudnn_handle();
  std::shared_ptr<std::vector<Descriptor>> descriptors_ =
      std::make_shared<std::vector<Descriptor>>();
  std::string refusal_;  ///< The first refusal, which is for cuDNN's preferred engine.
  std::exception_ptr out_of_memory_;
};

}  // namespace

Launch run(LibraryAttempt& attempt, const OperationGraph& graph, DType dtype) {
  return EngineSearch(attempt, graph, dtype).run();
}

}  // namespace firstdiff::cuda::graph
