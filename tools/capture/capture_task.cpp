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

}  // namespace

Report CaptureTask::run(Worker& worker) const {
  const ArrayListing listing = recorded.empty() ? ArrayListing{} : list_arrays(recorded);
  Model loaded = load_model(model, {inputs, shapes, seed, listing.arrays}, op_catalog());
  for (const std::filesystem::path& target : targets) require_distinct(target, loaded.files);
  for (const Tensor& tensor : loaded.graph.tensors) {
    if (!inputs.contains(tensor.name)) listing.require_readable(tensor.name);
  }
  if (precision) {
    require_range(
        loaded.graph, *precision, [&](TensorId id) { return loaded.values.at(id); }, loaded.notes);
    loaded = with_precision(std::move(loaded), *precision);
  }
  CaptureOptions options{.keep = keep, .run = run_options, .crash = crash};
  if (!recorded.empty()) options.recorded = match_recorded(listing, loaded);
  make_shareable(loaded);
  announce_layers(worker, loaded.graph);
  Notes on_device;
  Backend& backend = load_backend(worker, device, on_device);
  Report report = capture_and_report(worker, loaded, backend, options, output, details);
  // These notes are about this run. The bundle has the stack's description instead.
  if (recorded.empty()) report.notes.insert(report.notes.end(), on_device.begin(), on_device.end());
  if (!loaded.files.empty()) report.notes.emplace_back(files_note(model, loaded.files));
  return report;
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
