#include "capture/record/capture.h"

#include <algorithm>
#include <future>
#include <set>

#include "capture/record/tensor_writer.h"
#include "capture/run/back_to_back.h"
#include "capture/run/host_values.h"
#include "kernels/core/views.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// A digest bundle keeps a crashed layer's inputs up to this size; a replay regenerates the rest.
constexpr int64_t kLargestKeptInput = 8 << 20;

class Capturer {
 public:
  Capturer(const Model& model, Backend& backend, const CaptureOptions& options,
           const std::filesystem::path& path)
      : model_(model),
        graph_(model.graph),
        backend_(backend),
        options_(options),
        writer_(path),
        transfer_(backend.device()),
        tensor_writer_(writer_, transfer_),
        recording_{.producer = "firstdiff " FIRSTDIFF_VERSION,
                   .referee = kRefereeVersion,
                   .keep = options.keep,
                   .graph = model.graph,
                   .notes = model.notes} {
    recording_.tensors.resize(graph_.tensors.size());
    whole_.insert(graph_.outputs.begin(), graph_.outputs.end());
    if (options.crash) keep_inputs_of(graph_.layers.at(options.crash->layer));
  }

  Recording run(Progress& progress) {
    GraphMemory memory(graph_, backend_.device(),
                       [this](const Source& source, const View& to) { keep_source(source, to); });
    for (int64_t index = 0; index < std::ssize(graph_.layers); ++index) {
      LayerRun layer(memory, index, progress);
      produce(layer, index);
      record(layer);
      confirm_assumptions(layer);
      progress.examined(index, layer);
    }
    load_unread_sources();
    if (options_.run.no_sync) record_races(progress);
    recording_.stack = options_.recorded
                           ? StackDescription{.backend = "recorded", .device = options_.recorded_by}
                           : backend_.describe();
    writer_.finish(recording_);
    return std::move(recording_);
  }

 private:
  void keep_inputs_of(const Layer& crashed) {
    std::set<StorageId> storages;
    for (const TensorId id : crashed.inputs) {
      if (id != kNoTensor) storages.insert(graph_.tensor(id).storage);
    }
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      const Tensor& tensor = graph_.tensor(id);
      if (storages.contains(tensor.storage) && byte_count(tensor.type) <= kLargestKeptInput)
        whole_.insert(id);
    }
  }

  void confirm_assumptions(const LayerRun& layer) {
    const std::optional<Correction> correction = broken_assumption(model_, layer);
    if (!correction) return;
    // The result of a wrong kernel must not shape the model, whose bundle has to show the fault.
    if (std::ranges::any_of(recording_.layers, [](const LayerRecord& record) {
          return is_failure(record.finding.verdict);
        })) {
      add_once(recording_.notes, "after the fault, shapes are those that a right run would have");
      return;
    }
    if (options_.correct) options_.correct(*correction);
    dead_end_ =
        text("the result of '{}' does not fit the shapes of the later layers", layer.layer().name);
  }

  void record_races(Progress& progress) {
    if (const std::optional<Crash>& crash = options_.crash) {
      if (crash->back_to_back)
        recording_.layers[crash->layer].finding = {Verdict::kCrashed, crash->reason};
      return;
    }
    for (auto& [index, finding] :
         find_races(graph_, backend_, model_sources(model_, transfer_), recording_.layers,
                    options_.run, progress, recording_.notes)) {
      recording_.layers[index].finding = with_limited_evidence(std::move(finding));
    }
  }

  Finding with_limited_evidence(Finding finding) {
    if (!finding.evidence.empty() && ++with_evidence_ > kLayersWithEvidence)
      finding.evidence.clear();
    return finding;
  }

  void keep_source(const Source& source, const View& to) {
    const std::string& name = graph_.tensor(source.tensor).name;
    std::vector<uint64_t> digests = load_source(model_, source, transfer_, to);
    const bool stored = !source.recipe || options_.keep == Keep::kFull;
    recording_.tensors[source.tensor] =
        tensor_writer_.keep(name, Packed(backend_.device(), to), std::move(digests),
                            stored ? Stored::kAll : Stored::kNothing);
  }

  void load_unread_sources() {
    for (const Source& source : graph_.sources) {
      if (recording_.tensors[source.tensor]) continue;
      const TensorType& type = graph_.tensor(source.tensor).type;
      const Buffer buffer = backend_.device().memory().allocate(byte_count(type));
      keep_source(source, contiguous_view(buffer.get(), type));
    }
  }

  void produce(LayerRun& layer, int64_t index) {
    const std::optional<Crash>& crash = options_.crash;
    if (crash && !crash->back_to_back && index >= crash->layer) {
      if (index == crash->layer) return layer.skip(LayerStatus::kCrashed, crash->reason);
      return layer.skip(LayerStatus::kSkipped, "not reached after the crash");
    }
    if (dead_end_) return layer.skip(LayerStatus::kSkipped, *dead_end_);
    if (!options_.recorded) return layer.run(backend_, options_.run.tuning);
    std::vector<ArrayPtr> outputs;
    for (const Output& output : layer.layer().outputs) {
      const auto found = options_.recorded->find(output.tensor);
      if (found == options_.recorded->end() && output.role != Role::kUndefined) {
        return layer.skip(LayerStatus::kSkipped,
                          text("the recording lacks '{}'", graph_.tensor(output.tensor).name));
      }
      outputs.push_back(output.role == Role::kUndefined ? nullptr : found->second);
    }
    layer.load(transfer_, outputs, {.library = kRecordedLibrary});
  }

  void record(LayerRun& layer) {
    auto stored = std::async(std::launch::async, [&] {
      for (const LayerRun::Result& result : layer.results()) {
        // No replay can run another runtime's opaque layer, so each continues from its outputs.
        const bool whole = options_.keep == Keep::kFull || whole_.contains(result.tensor) ||
                           (options_.recorded && layer.layer().op == kOpaque);
        recording_.tensors[result.tensor] =
            tensor_writer_.keep(graph_.tensor(result.tensor).name, *result.values, result.digests,
                                whole ? Stored::kAll : Stored::kSample);
      }
    });
    layer.judge();
    stored.get();
    if (!options_.recorded) layer.examine(backend_, options_.run);
    recording_.layers.emplace_back(layer.record()).finding =
        with_limited_evidence(layer.record().finding);
  }

  const Model& model_;
  const Graph& graph_;
  Backend& backend_;
  const CaptureOptions& options_;
  BundleWriter writer_;
  Transfer transfer_;
  TensorWriter tensor_writer_;
  Recording recording_;
  std::set<TensorId> whole_;  ///< Outputs that even a digest bundle keeps.
  int with_evidence_ = 0;
  std::optional<std::string> dead_end_;  ///< Why no further layer runs.
};

}  // namespace

Recording capture(const Model& model, Backend& backend, const CaptureOptions& options,
                  const std::filesystem::path& path, Progress& progress) {
  validate(model.graph);
  check_layers(model.graph);
  return Capturer(model, backend, options, path).run(progress);
}

}  // namespace firstdiff
