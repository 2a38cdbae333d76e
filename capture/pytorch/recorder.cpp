#include "capture/pytorch/recorder.h"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <set>

#include "base/anonymous.h"
#include "base/profile.h"
#include "capture/pytorch/recording_referee.h"
#include "capture/pytorch/requests.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/pytorch/translation.h"
#include "capture/record/tensor_writer.h"
#include "capture/run/shareable.h"
#include "formats/bundle/patch.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff::pytorch {
namespace {

/// An operator that has begun, and the layer that is being made of it.
struct Step {
  Begin begin;
  Snapshots memory;
  Layer layer;
  LayerRecord record;
  Call call;
  std::vector<std::unique_ptr<Packed>> drawn;
};

class Recorder {
 public:
  Recorder(Channel& channel, GrowingBundle& bundle) : channel_(channel), bundle_(bundle) {}

  bool run(const Event& first, const std::function<bool()>& has_crashed) {
    try {
      take(first);
      send_message(channel_,
                   Reply{.shared_memory = shared_.path(), .shared_label = shared_.label()});
      while (take(receive_event(channel_))) {
      }
      return true;
    } catch (const Hangup&) {
      if (step_) {
        const bool crashed = has_crashed();
        fail_step({crashed ? "the recording process crashed while this ran"
                           : "the recording process was ended while this ran",
                   crashed});
      } else {
        bundle_.end_as_incomplete("the recording process ended early");
      }
    }
    return false;
  }

 private:
  Graph& graph() { return recording_.graph; }

  /// Returns false after the closing event.
  bool take(const Event& event) {
    for (const auto& [name, value] : event.gpu_numbering)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    if (event.stack) recording_.stack = described_stack(event, swapped_files());
    for (const int64_t storage : event.ended) flow_.end(storage);
    if (event.begin) {
      Snapshot before(channel_, shared_, event.parts);
      if (flow_.check(before)) list_unseen_write(event.begin->name, event.begin->source);
      step_.emplace(Step{*event.begin, {std::move(before)}});
    }
    if (event.look) {
      if (flow_.check(Snapshot(channel_, shared_, event.parts)))
        list_unseen_write(event.look->name, event.look->source);
      send_message(channel_, Reply{});
    }
    if (event.failure) fail_step(*event.failure);
    if (event.end) end_step(*event.end, event.parts);
    if (!event.closing) return true;
    for (const std::string& note : event.closing->notes)
      recording_.notes.push_back(anonymous(note));
    // After a faulty layer, the error is most likely its effect, and nothing important is missing.
    const auto passes = [](const LayerRecord& it) {
      return it.finding.verdict <= Verdict::kRounding;
    };
    if (event.closing->cut_short && std::ranges::all_of(recording_.layers, passes))
      bundle_.end_as_incomplete("the script stopped with an error");
    return false;
  }

  /// Lists each place in the script only once, so that a loop does not repeat it.
  void list_unseen_write(const std::string& reader, const std::string& source) {
    if (!unseen_writes_.emplace(reader, source).second) return;
    const std::string name = text("unseen write before {}", reader);
    step_.emplace(Step{{.name = name, .call = "unseen::write"}});
    fail_step({text(
        "before {}{}, a tensor was written by something that is no PyTorch operator, such as a "
        "Triton kernel, an extension or NumPy",
        reader, source.empty() ? "" : " at " + source)});
  }

  void keep(TensorId id, const Packed& values, Stored stored) {
    std::vector<uint64_t> digests = step_->memory.digests_of(values);
    digests_[id] = combined_digest(values.type(), digests);
    recording_.tensors.resize(graph().tensors.size());
    recording_.tensors[id] =
        tensor_writer_.keep(graph().tensor(id).name, values, std::move(digests), stored);
  }

  void add_source(const InputView& input) {
    const Tensor view = without_repeats(input.view);
    const TensorId id = flow_.write(view);
    graph().sources.push_back({id, input.kind});
    keep(id, Packed(cpu_device(), step_->memory.before.view(view)), Stored::kAll);
  }

  void add_input(TensorId id, const View& view, bool undefined = false) {
    if (id != kNoTensor && !undefined && !digests_.contains(id))
      digests_[id] =
          combined_digest(type_of(view), step_->memory.digests_of(Packed(cpu_device(), view)));
    step_->layer.inputs.push_back(id);
    step_->call.inputs.push_back(view);
    step_->record.input_digests.push_back(id == kNoTensor || undefined ? 0 : digests_[id]);
  }

  void add_constant(const TensorType& type, double value) {
    const auto [found, is_new] = constants_.try_emplace({type.dtype, bits_of(value)});
    auto& [id, bits] = found->second;
    const View view = contiguous_view(&bits, type);
    if (is_new) {
      const Recipe recipe{Distribution::kConstant, value};
      cpu_device().generate(recipe, view);
      id = graph().add_tensor(flow_.new_name(text("{}", value)), type);
      graph().sources.push_back({id, SourceKind::kWeight, recipe});
      keep(id, Packed(cpu_device(), view), Stored::kNothing);
    }
    add_input(id, view);
  }

  void add_drawn(const Tensor& result) {
    const Packed& values = *step_->drawn.emplace_back(
        std::make_unique<Packed>(cpu_device(), step_->memory.after.view(result)));
    const TensorId id =
        graph().add_tensor(flow_.new_name(step_->layer.name + ":drawn"), result.type);
    graph().sources.push_back({.tensor = id, .synthetic = step_->begin.inputs.empty()});
    keep(id, values, Stored::kAll);
    add_input(id, values.view());
    step_->layer.framework->arguments.clear();  // PyTorch would draw again.
  }

  /// With `all`, every input is stored, even if the graph could make it again.
  void start_layer(const std::vector<TranslatedOperand>& own, bool all) {
    Step& step = *step_;
    const Begin& begin = step.begin;
    step.call.layer = &step.layer;
    step.layer = {.name = flow_.new_name(begin.name),
                  .op = kOpaque,
                  .call = begin.call,
                  .permissions = begin.permissions};
    step.layer.framework = {.arguments = begin.arguments,
                            .own_inputs = std::ssize(own),
                            .random = begin.random,
                            .on_gpu = step.memory.gpu() >= 0};
    // A source makes a new version of its storage, so all sources are added before any read.
    for (const InputView& input : begin.inputs) {
      if (!flow_.covers(input.view) || (all && !flow_.is_undefined(input.view))) add_source(input);
    }
    for (const auto& [view, constant, drawn] : own) {
      if (!view || constant || drawn || flow_.covers(*view)) continue;
      InputView input{*view};
      input.view.name = step.layer.name + ":operand";
      add_source(input);
    }
    const auto read = [&](const Tensor& view) {
      add_input(flow_.read(view), step.memory.before.view(view), flow_.is_undefined(view));
    };
    for (const auto& [view, constant, drawn] : own) {
      if (!view) {
        add_input(kNoTensor, {});
      } else if (constant) {
        add_constant(view->type, *constant);
      } else {
        drawn ? add_drawn(*view) : read(*view);
      }
    }
    for (const InputView& input : begin.inputs) read(input.view);
  }

  void finish_layer() {
    Step& step = *step_;
    if (!step.record.finding.evidence.empty() && ++with_evidence_ > kLayersWithEvidence)
      step.record.finding.evidence.clear();
    recording_.tensors.resize(graph().tensors.size());
    make_shareable(step.layer.framework.value());  // The referee needed the real call.
    graph().layers.push_back(std::move(step.layer));
    recording_.layers.push_back(std::move(step.record));
    bundle_.writer.describe(recording_);
    step_.reset();
  }

  /// Adds a layer for a call whose results are unknown. The layer gets one empty output.
  void fail_step(const Failure& failure) {
    Step& step = step_.value();
    start_layer({}, recording_.keep == Keep::kDigest);
    const TensorId none =
        graph().add_tensor(flow_.new_name(step.layer.name + ":none"), {DType::kUInt8, {0}});
    step.layer.outputs = {{none, Role::kUndefined}};
    step.layer.framework->results = {-1};
    step.record.status = failure.crashed ? LayerStatus::kCrashed : LayerStatus::kSkipped;
    step.record.launch = torch_launch(step.layer.call, {});
    step.record.finding = {failure.crashed ? Verdict::kCrashed : Verdict::kIncomplete,
                           anonymous(failure.reason)};
    finish_layer();
  }

  /// Empty if the layer is to be opaque.
  std::optional<std::vector<OutputView>> checked_translation(const End& end) {
    try {
      if (end.translation)
        return translated_outputs(end, step_->memory.before, step_->memory.after);
    } catch (const Error& error) {
      if (untranslated_.insert(step_->begin.call).second)
        recording_.notes.push_back(
            text("a call of {} is opaque, since {}", step_->begin.call, error.what()));
    }
    return std::nullopt;
  }

  void add_outputs(const std::vector<OutputView>& outputs) {
    Step& step = *step_;
    flow_.update(step.memory.before, step.memory.after);
    for (auto [view, role, result, padded] : outputs) {
      const std::string part =
          view.name.empty() && outputs.size() > 1 ? text("{}", result) : view.name;
      view.name = step.layer.name + ":" + (part.empty() ? "out" : part);
      if (padded) step.layer.framework->padded.push_back(std::ssize(step.layer.outputs));
      step.layer.framework->results.push_back(result);
      step.layer.outputs.push_back({flow_.write(view, role), role});
      step.call.outputs.push_back(step.memory.after.view(view));
    }
  }

  /// Stores only the changes if an operator alters a small part of a large input, such as a cache.
  void keep_changes(const Tensor& output, const View& after, const Packed& values) {
    constexpr int64_t kLeastBytes = 64 << 10;
    const Step& step = *step_;
    const auto input = std::ranges::find_if(step.layer.inputs, [&](TensorId id) {
      if (id == kNoTensor) return false;
      const Tensor& it = graph().tensor(id);
      return it.storage == output.storage && it.offset == output.offset && it.type == output.type &&
             it.strides == output.strides;
    });
    if (values.bytes() < kLeastBytes || input == step.layer.inputs.end()) return;
    const auto position = input - step.layer.inputs.begin();
    const View& before = step.call.inputs[position];
    // Packing is slow, so a strided tensor is first checked in place for having few changes.
    const auto memory = [](const View& view) {
      return std::span(static_cast<const std::byte*>(view.data),
                       static_cast<size_t>(reach_of(view)));
    };
    if (!is_contiguous(before) && !patch_between(memory(before), memory(after), values.bytes() / 4))
      return;
    tensor_writer_.keep_changes(output.name, values,
                                combined_digest(output.type, step.memory.digests_of(values)),
                                Packed(cpu_device(), before), step.record.input_digests[position]);
  }

  void keep_outputs() {
    const std::lock_guard lock(bundle_.storing_outputs);
    const Layer& layer = step_->layer;
    // A replay cannot make a random layer's outputs again.
    const bool whole = recording_.keep == Keep::kFull || is_reused(layer);
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      if (layer.outputs[i].role == Role::kUndefined) continue;
      const TensorId id = layer.outputs[i].tensor;
      const Packed values(cpu_device(), step_->call.outputs[i]);
      if (whole) keep_changes(graph().tensor(id), step_->call.outputs[i], values);
      keep(id, values, whole ? Stored::kAll : Stored::kSample);
    }
  }

  /// The script keeps running meanwhile, unless the referee needs much of the GPU's memory.
  Finding judge_translated() {
    const Step& step = *step_;
    const bool script_waits = RecordingReferee::needs_script_paused(step.call, step.memory);
    if (!script_waits) send_message(channel_, Reply{});
    Notes notes;
    at_work_.unlock();
    Finding finding = referee_.judge(step.call, step.memory, notes);
    at_work_.lock();
    recording_.notes.insert(recording_.notes.end(), notes.begin(), notes.end());
    if (script_waits) send_message(channel_, Reply{});
    return finding;
  }

  /// Python waits for the reply.
  Finding judge_step() {
    const Timed timed("judging layers");
    Step& step = *step_;
    if (step.layer.op != kOpaque) return judge_translated();
    PreparedRequest prepared("reference", step.call);
    prepared.request().gpu = step.memory.gpu();
    send_message(channel_, Reply{.request = prepared.request()});
    try {
      return judge_by_answer(channel_, cpu_device(), step.call);
    } catch (const Hangup&) {
      return {.note = "the recording process died while it computed the float64 result"};
    }
  }

  /// One of PyTorch's in-place operators must leave the rest of the storage unchanged. `out=` calls
  /// are exempt: they may use more of the storage as scratch memory, and then resize it.
  void check_surroundings(const std::vector<OutputView>& results) {
    Step& step = *step_;
    const std::string name = step.begin.call.substr(0, step.begin.call.find('.'));
    if (!name.starts_with("aten::") || !name.ends_with('_')) return;
    std::map<int64_t, int64_t> results_in;
    for (const OutputView& result : results) ++results_in[result.view.storage];
    for (const OutputView& result : results) {
      const Tensor& view = result.view;
      if (results_in[view.storage] > 1 || !step.memory.after.parts().at(view.storage).part.watched)
        continue;
      const std::optional<int64_t> element = step.memory.first_change_outside(view);
      if (!element) continue;
      step.record.finding.verdict = Verdict::kWrong;
      step.record.finding.diagnosis.push_back(text(
          "It wrote out of bounds: to element {} of the storage, which is no part of result {}.",
          *element, result.result));
    }
  }

  void end_step(const End& end, const std::vector<StoragePart>& parts) {
    // If Python dies while it sends the results, the operator is not to blame.
    std::optional<Step> begun = std::exchange(step_, std::nullopt);
    begun.value().memory.after = Snapshot(channel_, shared_, parts);
    Step& step = step_.emplace(std::move(*begun));
    if (end.outputs.empty()) {
      send_message(channel_, Reply{});
      if (step.begin.refusal.empty()) return step_.reset();
      return fail_step({"it was not recorded: " + step.begin.refusal});
    }
    if (end.arguments) step.begin.arguments = *end.arguments;
    const std::optional<std::vector<OutputView>> translated = checked_translation(end);
    start_layer(translated ? end.translation->inputs : std::vector<TranslatedOperand>{}, false);
    if (translated) {
      step.layer.op = end.translation->op;
      step.layer.attributes = end.translation->attributes;
      step.layer.framework->own_outputs = std::ssize(end.translation->outputs);
    }
    add_outputs(translated.value_or(end.outputs));
    step.record.status = LayerStatus::kRan;
    step.record.launch = torch_launch(step.layer.call, end.kernels);
    auto kept = std::async(std::launch::async, [&] { keep_outputs(); });
    step.record.finding = judge_step();
    kept.get();
    check_surroundings(end.outputs);
    finish_layer();
  }

  Channel& channel_;
  GrowingBundle& bundle_;
  std::unique_lock<std::mutex> at_work_{bundle_.recorder_at_work};
  Recording& recording_ = bundle_.recording;
  Dataflow& flow_ = bundle_.flow;
  SharedMemory shared_;
  Transfer transfer_{cpu_device()};
  TensorWriter tensor_writer_{bundle_.writer, transfer_};
  RecordingReferee referee_{shared_.bytes()};
  std::optional<Step> step_;
  std::map<TensorId, uint64_t> digests_;
  std::map<std::pair<DType, uint64_t>, std::pair<TensorId, uint64_t>> constants_;
  std::set<std::string> untranslated_;
  std::set<std::pair<std::string, std::string>> unseen_writes_;
  int with_evidence_ = 0;
};

}  // namespace

bool record(Channel& channel, const Event& first, GrowingBundle& bundle,
            const std::function<bool()>& has_crashed) {
  return Recorder(channel, bundle).run(first, has_crashed);
}

}  // namespace firstdiff::pytorch
