#include "tools/capture/capture_task.h"

#include "capture/run/precision.h"
#include "capture/run/shareable.h"
#include "compare/replay/check.h"
#include "compare/replay/detail_collector.h"
#include "formats/arrays/array_files.h"
#include "formats/arrays/overwriting.h"
#include "formats/import/load/load_model.h"
#include "formats/import/model/model_files.h"
#include "kernels/cpu/cpu_catalog.h"

namespace firstdiff {
namespace {

class CaptureProgress final : public Progress {
 public:
  CaptureProgress(Worker& worker, DetailCollector* details) : worker_(worker), details_(details) {}

  void enter(int64_t layer, Phase phase) override { worker_.enter(layer, phase); }
  void examined(int64_t index, const LayerRun& layer) override {
    if (details_ != nullptr) details_->take_alone(index, layer);
  }

 private:
  Worker& worker_;
  DetailCollector* details_;
};

/// A model as it is captured, with the outputs of --recorded.
struct PreparedModel {
  Model model;
  std::optional<RecordedOutputs> recorded;
};

PreparedModel prepare_model(const CaptureTask& task, const ArrayListing& listing,
                            const std::map<std::string, ArrayPtr>& corrections) {
  Model model = load_model(
      task.model, {task.inputs, task.shapes, task.seed, listing.arrays, corrections}, op_catalog());
  for (const std::filesystem::path& target : task.targets) require_distinct(target, model.files);
  for (const Tensor& tensor : model.graph.tensors) {
    if (!task.inputs.contains(tensor.name)) listing.require_readable(tensor.name);
  }
  if (task.precision) {
    require_range(
        model.graph, *task.precision, [&](TensorId id) { return model.values.at(id); },
        model.notes);
    model = with_precision(std::move(model), *task.precision);
  }
  std::optional<RecordedOutputs> recorded;
  if (!task.recorded.empty()) recorded = match_recorded(listing, model);
  make_shareable(model);
  return {std::move(model), std::move(recorded)};
}

/// Imports the model again whenever its run gives another value to something that decides a shape.
class ShapeCorrector {
 public:
  struct Restart : std::exception {
    std::shared_ptr<PreparedModel> prepared;
  };

  ShapeCorrector(const CaptureTask& task, const ArrayListing& listing)
      : task_(task), listing_(listing) {}

  /// Returns if the value changes from run to run, or if the model cannot go on from it.
  void correct(const Correction& correction) {
    constexpr int kMostTries = 2;
    if (++tries_[correction.name] > kMostTries) return;
    corrections_[correction.name] = correction.values;
    Restart restart;
    try {
      restart.prepared =
          std::make_shared<PreparedModel>(prepare_model(task_, listing_, corrections_));
    } catch (const Error&) {
      corrections_.erase(correction.name);
      return;
    }
    throw Restart(restart);
  }

 private:
  const CaptureTask& task_;
  const ArrayListing& listing_;
  std::map<std::string, ArrayPtr> corrections_;
  std::map<std::string, int> tries_;
};

}  // namespace

Report CaptureTask::run(Worker& worker) const {
  const ArrayListing listing = recorded.empty() ? ArrayListing{} : list_arrays(recorded);
  PreparedModel prepared = prepare_model(*this, listing, {});
  announce_layers(worker, prepared.model.graph);
  Notes on_device;
  Backend& backend = load_backend(worker, device, on_device);
  ShapeCorrector corrector(*this, listing);
  std::optional<Report> report;
  while (!report) {
    const CaptureOptions options{
        .keep = keep,
        .run = run_options,
        .recorded = prepared.recorded,
        .recorded_by = anonymous(recorded_by),
        .correct = [&](const Correction& correction) { corrector.correct(correction); },
        .crash = crash};
    try {
      report = capture_and_report(worker, prepared.model, backend, options, output, details);
    } catch (const ShapeCorrector::Restart& restart) {
      prepared = std::move(*restart.prepared);
      announce_layers(worker, prepared.model.graph);
    }
  }
  // These notes are about this run. The bundle has the stack's description instead.
  Notes& notes = report->notes;
  if (recorded.empty()) notes.insert(notes.end(), on_device.begin(), on_device.end());
  if (!prepared.model.files.empty()) notes.emplace_back(files_note(model, prepared.model.files));
  return *std::move(report);
}

Report capture_and_report(Worker& worker, const Model& model, Backend& backend,
                          const CaptureOptions& options, const std::filesystem::path& output,
                          bool details) {
  DetailCollector collector;
  CaptureProgress progress(worker, details ? &collector : nullptr);
  Report report = report_alone("capture", capture(model, backend, options, output, progress));
  collector.attach(report);
  return report;
}

}  // namespace firstdiff
