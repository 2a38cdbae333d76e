#include "tools/reduce/reducer.h"

#include <algorithm>
#include <numeric>

#include "base/enum_names.h"
#include "tools/reduce/attachment_text.h"
#include "tools/reduce/search.h"

namespace firstdiff {
namespace {

/// So that a fault that comes and goes is not lost by chance.
constexpr int64_t kUnstableRepeats = 10;

Report with_reduction(Report report, const Job& job, const Supervision& supervision,
                      Reduction reduction) {
  const Graph written = supervise_inspection({Task::kInspect, job.output}, supervision).graph;
  reduction.layer = written.layers.back().name;
  reduction.bytes = static_cast<int64_t>(file_size(job.output));
  reduction.real = private_values(written);
  report.reduction = std::move(reduction);
  return report;
}

/// A digest bundle does, and so does the bundle of a capture that crashed on the way.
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
  Reducer(Job job, const Supervision& supervision, std::filesystem::path scratch, Report replayed,
          int64_t layer)
      : job_(std::move(job)),
        supervision_(supervision),
        scratch_(std::move(scratch)),
        replayed_(std::move(replayed)),
        layer_(layer),
        fault_(replayed_.layers[layer].replay->finding),
        search_(fault_, [this](const Case& wanted) { return try_case(wanted); }) {
    // Either way, the replay gave the layer inputs of its own.
    must_harvest_ = job_.replay.chained ||
                    lacks_outputs_before(
                        supervise_inspection({Task::kInspect, job_.input}, supervision), layer);
    if (fault_.verdict == Verdict::kUnstable)
      job_.replay.run.repeat = std::max(job_.replay.run.repeat, kUnstableRepeats);
  }

  Report run() {
    std::vector<int64_t> all(static_cast<size_t>(layer_ + 1));
    std::iota(all.begin(), all.end(), 0);
    harvest({layer_});
    if (!search_.try_alone(layer_)) {
      harvest(all);
      if (!search_.try_with_earlier(layer_)) return give_up("did not come back in a new process");
    }
    const CaseSearch isolated = search_;
    search_.simplify();
    if (std::optional<Report> report = capture(search_)) return *report;
    if (search_.smallest() != isolated.smallest()) {
      job_.notes.emplace_back("not shrunk, since a smaller case failed once but not again");
      if (std::optional<Report> report = capture(isolated)) return *report;
    }
    return give_up("showed in the smallest case once, but not again; try --repeat");
  }

 private:
  /// Empty if the fault does not show this time.
  std::optional<Report> capture(const CaseSearch& search) {
    Job job = job_;
    job.task = Task::kReduce;
    job.wanted = search.smallest();
    job.notes = notes(search);
    ++runs_;
    Report report = supervise_report(job, supervision_);
    if (!is_same_fault(fault_, report.layers.back().capture.finding)) return std::nullopt;
    return with_reduction(std::move(report), job, supervision_,
                          {.checked = true, .runs = runs_, .thresholds = search.thresholds()});
  }

  void harvest(const std::vector<int64_t>& layers) {
    if (!must_harvest_ || layer_ == 0) return;
    Job job = job_;
    job.task = Task::kHarvest;
    job.wanted = {layers};
    job.other.clear();
    job.output = job_.other = scratch_;
    supervise_harvest(job, supervision_);
  }

  Outcome try_case(const Case& wanted) {
    Job job = job_;
    job.task = Task::kTrial;
    job.wanted = wanted;
    job.output.clear();
    ++runs_;
    return supervise_trial(job, supervision_);
  }

  [[nodiscard]] std::vector<std::string> notes(const CaseSearch& search) const {
    std::vector<std::string> notes =
        threshold_sentences(search.thresholds(), name_of(fault_.verdict));
    if (!notes.empty() && search.needs_its_values())
      notes.emplace_back(
          "the fault went away with other values, so these sizes hold only for this bundle's");
    const int64_t others = std::ssize(search.smallest().layers) - 1;
    notes.push_back(
        text("{}{} of {}{}", kReducedFrom, layer_ + 1, replayed_.layers.size(),
             others == 0 ? "" : text(", which needs {} before it", count_text(others, "layer"))));
    notes.insert(notes.end(), job_.notes.begin(), job_.notes.end());
    return notes;
  }

  Report give_up(const std::string& why) {
    replayed_.notes.push_back(text("the fault of '{}' {}", replayed_.layers[layer_].name, why));
    return replayed_;
  }

  Job job_;
  const Supervision& supervision_;
  std::filesystem::path scratch_;
  Report replayed_;
  int64_t layer_;
  Finding fault_;
  CaseSearch search_;
  bool must_harvest_ = false;
  int64_t runs_ = 0;
};

}  // namespace

Report supervise_reduction(Job job, const Supervision& supervision,
                           const std::filesystem::path& scratch) {
  Job replay = job;
  replay.task = Task::kReplay;
  replay.output.clear();
  replay.details = false;
  replay.until_fault = true;
  Report report = supervise_report(replay, supervision);
  const std::vector<LayerReport>& rows = report.layers;
  const auto here = std::find_if(rows.begin(), rows.end(), fails_in_replay);
  if (const int64_t layer = here - rows.begin(); here != rows.end())
    return Reducer(std::move(job), supervision, scratch, std::move(report), layer).run();
  if (!report.finished) {
    report.notes.emplace_back(
        "nothing can be reduced without a whole replay; --layer cuts out a layer without one");
    return report;
  }
  const LayerReport* elsewhere = first_divergence(report);
  if (elsewhere == nullptr) {
    report.notes.emplace_back("no layer fails here or at capture, so there is nothing to reduce");
    return report;
  }
  job.notes = {
      "not shrunk, since the replay did not show the fault; reduce it where it was captured"};
  return supervise_cut(std::move(job), elsewhere - rows.data(), supervision);
}

Report supervise_cut(Job job, int64_t layer, const Supervision& supervision) {
  job.task = Task::kCut;
  job.wanted = {{layer}};
  return with_reduction(supervise_report(job, supervision), job, supervision, {});
}

}  // namespace firstdiff
