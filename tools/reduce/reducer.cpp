#include "tools/reduce/reducer.h"

#include <algorithm>
#include <numeric>

#include "base/enum_names.h"
#include "capture/pytorch/fork_server.h"
#include "capture/pytorch/region_cut.h"
#include "tools/inspect/inspect_task.h"
#include "tools/reduce/search.h"
#include "tools/reduce/tasks.h"

namespace firstdiff {
namespace {

/// A fault that comes and goes gets this many runs, so that it is not lost by chance.
constexpr int64_t kUnstableRepeats = 10;

ReduceResult with_reduction(Report report, const std::filesystem::path& output,
                            const Supervision& supervision, Reduction reduction) {
  const Graph written = inspect_bundle({output}, supervision).graph;
  reduction.layer = written.layers.back().name;
  reduction.bytes = static_cast<int64_t>(file_size(output));
  reduction.private_data = private_values(written);
  return {std::move(report), std::move(reduction)};
}

/// True for a digest bundle, and for a capture that crashed before this layer.
bool lacks_outputs_before(const Recording& recording, int64_t layer) {
  for (int64_t index = 0; index < layer; ++index) {
    for (const auto& [id, role] : recording.graph.layers.at(index).outputs) {
      const std::optional<TensorRecord>& record = recording.tensors[id];
      if (role != Role::kUndefined && (!record || record->stored != Stored::kAll)) return true;
    }
  }
  return false;
}

class Reducer {
 public:
  Reducer(ReduceRequest request, const Supervision& supervision, ReduceScratch scratch,
          Report replayed, int64_t layer)
      : request_(std::move(request)),
        supervision_(supervision),
        scratch_(std::move(scratch)),
        replayed_(std::move(replayed)),
        layer_(layer),
        fault_(replayed_.layers[layer].replay->finding),
        search_(fault_, [this](const Case& wanted) { return try_case(wanted); }) {
    const Recording recording = inspect_bundle({request_.replay.bundle.path}, supervision);
    is_region_ = pytorch::is_compiled_region(recording.graph.layers.at(layer));
    // In both cases, the replay gave the layer other inputs than the bundle has.
    must_recompute_ =
        layer > 0 && (request_.replay.options.chained || lacks_outputs_before(recording, layer));
    if (fault_.verdict == Verdict::kUnstable)
      request_.replay.options.run.repeat =
          std::max(request_.replay.options.run.repeat, kUnstableRepeats);
  }

  ReduceResult run() {
    std::vector<int64_t> all(static_cast<size_t>(layer_ + 1));
    std::iota(all.begin(), all.end(), 0);
    recompute_inputs_of({layer_});
    if (search_.try_alone(layer_)) {
      cut_region();
    } else {
      recompute_inputs_of(all);
      if (!search_.try_with_earlier(layer_)) return give_up("did not come back in a new process");
    }
    const CaseSearch isolated = search_;
    search_.simplify();
    if (auto result = capture(search_)) return *result;
    if (search_.smallest() != isolated.smallest()) {
      request_.notes.emplace_back("not shrunk, since a smaller case failed once but not again");
      if (auto result = capture(isolated)) return *result;
    }
    return give_up("showed in the smallest case once, but not again; try --repeat");
  }

 private:
  /// If a few nodes of a compiled region are wrong too, the search goes on with their bundle.
  void cut_region() {
    if (fault_.verdict != Verdict::kWrong || !is_region_) return;
    supervision_.begin("compiling fewer of the region's nodes");
    const std::filesystem::path& path = scratch_.cut;
    auto tried = attempt(CutRegionTask{source(), layer_, path}, supervision_);
    if (tried.was_interrupted()) return;
    const CutRegionTask::Result cut = tried.take_result();
    runs_ += cut.runs;
    if (cut.finding.verdict != Verdict::kWrong) return;
    const ReplayTask whole = request_.replay;
    const bool recomputed = std::exchange(must_recompute_, false);
    request_.replay.bundle = {path};
    CaseSearch search(cut.finding, [this](const Case& wanted) { return try_case(wanted); });
    if (!search.try_alone(0)) {
      std::tie(request_.replay, must_recompute_) = std::pair(whole, recomputed);
      return;
    }
    std::tie(search_, fault_) = std::pair(std::move(search), cut.finding);
    request_.notes.push_back(text("its source graph was cut from {} to {}",
                                  count_text(cut.nodes_before, "node"), cut.nodes));
  }

  /// Empty if the fault does not show this time.
  std::optional<ReduceResult> capture(const CaseSearch& search) {
    supervision_.begin(text("run {}: capturing {}", ++runs_, search.describe(search.smallest())));
    Report report = supervise_capture(
        CaptureCaseTask{source(), search.smallest(), notes(search), request_.output}, supervision_);
    if (!is_same_fault(fault_, report.layers.back().capture.finding)) return std::nullopt;
    return with_reduction(std::move(report), request_.output, supervision_,
                          {.checked = true, .runs = runs_, .thresholds = search.thresholds()});
  }

  void recompute_inputs_of(const std::vector<int64_t>& layers) {
    if (!must_recompute_) return;
    supervision_.begin("recomputing inputs");
    supervise(RecomputeTask{request_.replay, layers, scratch_.operands}, supervision_);
  }

  CaseResult try_case(const Case& wanted) {
    supervision_.begin(text("run {}: trying {}", ++runs_, search_.describe(wanted)));
    return supervise_case({source(), wanted}, supervision_);
  }

  [[nodiscard]] CaseSource source() const {
    return {request_.replay, must_recompute_ ? scratch_.operands : ""};
  }

  [[nodiscard]] Notes notes(const CaseSearch& search) const {
    const std::vector<std::string> sizes =
        threshold_sentences(search.thresholds(), name_of(fault_.verdict));
    Notes notes(sizes.begin(), sizes.end());
    if (!notes.empty() && search.needs_its_values())
      notes.emplace_back(
          "the fault went away with other values, so these sizes hold only for the recorded ones");
    const int64_t others = std::ssize(search.smallest().layers) - 1;
    notes.emplace_back(
        NoteKind::kReduced,
        text("{} of {}{}", layer_ + 1, replayed_.layers.size(),
             others == 0 ? "" : text(", which needs {} before it", count_text(others, "layer"))));
    notes.insert(notes.end(), request_.notes.begin(), request_.notes.end());
    return notes;
  }

  ReduceResult give_up(const std::string& why) {
    replayed_.notes.push_back(text("the fault of '{}' {}", replayed_.layers[layer_].name, why));
    return {replayed_};
  }

  ReduceRequest request_;
  const Supervision& supervision_;
  ReduceScratch scratch_;
  Report replayed_;
  int64_t layer_;
  Finding fault_;
  CaseSearch search_;
  bool must_recompute_ = false;
  bool is_region_ = false;
  int64_t runs_ = 0;
};

}  // namespace

ReduceResult supervise_reduction(ReduceRequest request, const Supervision& supervision,
                                 const ReduceScratch& scratch) {
  const pytorch::ForkServer server(request.replay.python.python, request.replay.device,
                                   supervision);
  request.replay.python.server = server.socket();
  supervision.begin("replaying");
  ReplayTask replay = request.replay;
  replay.details = false;
  Report report = supervise_replay(replay, supervision, ReplayEnd::kFirstFault);
  const std::vector<LayerReport>& rows = report.layers;
  const auto here = std::ranges::find_if(rows, fails_in_replay);
  if (const int64_t layer = here - rows.begin(); here != rows.end())
    return Reducer(std::move(request), supervision, scratch, std::move(report), layer).run();
  if (!report.finished) {
    report.notes.emplace_back(
        "nothing can be reduced without a whole replay; --layer cuts out a layer without one");
    return {std::move(report)};
  }
  const LayerReport* elsewhere = first_divergence(report);
  if (elsewhere == nullptr) {
    report.notes.emplace_back("no layer fails here or at capture, so there is nothing to reduce");
    return {std::move(report)};
  }
  request.notes = {
      "not shrunk, since the replay did not show the fault; reduce it where it was captured"};
  return supervise_cut(request, elsewhere - rows.data(), supervision);
}

ReduceResult supervise_cut(const ReduceRequest& request, int64_t layer,
                           const Supervision& supervision) {
  const CutLayerTask task{request.replay.bundle, layer, request.notes, request.output};
  return with_reduction(supervise(task, supervision), request.output, supervision, {});
}

}  // namespace firstdiff
