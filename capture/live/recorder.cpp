#include "capture/live/recorder.h"

#include <algorithm>
#include <numeric>

#include "base/anonymous.h"
#include "capture/run/shareable.h"
#include "formats/arrays/array_files.h"
#include "formats/bundle/patch.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/reference/difference.h"

namespace firstdiff::live {
namespace {

/// The same elements with the axes in the order of their memory, which undoes a transposition.
Tensor in_memory_order(const Tensor& view) {
  std::vector<size_t> axes(view.strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater{}, [&](size_t axis) { return view.strides[axis]; });
  Tensor ordered = view;
  for (size_t i = 0; i < axes.size(); ++i) {
    ordered.type.shape[i] = view.type.shape[axes[i]];
    ordered.strides[i] = view.strides[axes[i]];
  }
  return ordered;
}

}  // namespace

Recorder::Recorder(const RecorderOptions& options)
    : recording_{.keep = options.keep},
      stream_(OwnedDescriptor(static_cast<int>(options.socket))),
      tensor_writer_(
          [this](const std::string& label, const Packed& values, const std::string& base) {
            return stream_.write(label, values, base);
          }) {
  for (const std::filesystem::path& file : options.weights) {
    for (auto& [key, array] : open_arrays(file)) checkpoint_.add(std::move(array), key);
  }
}

void Recorder::add_notes(const Notes& notes) {
  for (const Note& note : notes) {
    if (noted_.insert(note.detail).second) recording_.notes.push_back(note);
  }
}

void Recorder::add_taken(const std::vector<TakenTensor>& taken) {
  for (const TakenTensor& tensor : taken) results_.add(tensor);
}

void Recorder::take(const Notice& notice) {
  pytorch::Additions more{.stack = notice.stack,
                          .rank = notice.rank,
                          .is_last = notice.is_last,
                          .cut_short = notice.cut_short,
                          .suspect = notice.suspect};
  for (const int64_t storage : notice.ended) {
    if (const std::optional<StorageId> id = flow_.end(storage)) more.freed.push_back(*id);
  }
  for (const std::string& note : notice.notes) recording_.notes.push_back(anonymous(note));
  stream_.send(recording_, std::move(more));
}

/// Lists each place in the script only once, so that a loop does not repeat it.
void Recorder::check_memory(OperatorCall& reader) {
  const std::string& name = reader.naming.layer;
  const std::string& source = reader.naming.origin.source;
  if (!flow_.check(reader.before) || !unseen_writes_.emplace(name, source).second) return;
  const Layer layer{.name = flow_.new_name("unseen write before " + name),
                    .call = "unseen::write",
                    .origin = reader.naming.origin};
  pytorch::add_unfinished_layer(
      recording_, {layer},
      text("before {}{}, a tensor was written by something that is no PyTorch operator, such as a "
           "Triton kernel, an extension or NumPy",
           name, source.empty() ? "" : " at " + source),
      false);
}

void Recorder::look_at(OperatorCall& reader) {
  reader.before.take_digests(reader.summaries_before);
  check_memory(reader);
  if (!graph_.layers.empty()) stream_.send(recording_);
}

void Recorder::keep(TensorId id, const PlacedView& placed, Summaries& summaries, Stored stored) {
  const TensorType type = type_of(placed.view);
  const std::string& name = graph_.tensor(id).name;
  const ViewSummary& summary = summaries.of(placed, stored == Stored::kSample);
  digests_[id] = combined_digest(type, summary.digests);
  recording_.tensors.resize(graph_.tensors.size());
  std::optional<TensorRecord>& record = recording_.tensors[id];
  if (stored == Stored::kNothing) {
    record = TensorRecord{summary.digests};
  } else if (stored == Stored::kSample) {
    record = tensor_writer_.keep_sample(name, type, summary);
  } else {
    try {
      record =
          tensor_writer_.keep(name, Packed(*placed.device, placed.view), summary.digests, stored);
    } catch (const OutOfMemory&) {
      std::vector<Buffer> copies;
      const Packed values(cpu_device(), on_host(placed, copies));
      record = tensor_writer_.keep(name, values, summary.digests, stored);
    }
  }
}

bool Recorder::add_left_out_weight(OperatorCall& call, const Tensor& view, Summaries& summaries) {
  const Storage storage{call.before.parts().at(view.storage).storage.bytes};
  for (const Tensor& layout : {in_memory_order(view), view}) {
    const PlacedView placed = call.before.view(layout);
    if (!checkpoint_.find(layout, storage, summaries.of(placed).digests)) continue;
    checkpoint_.read_ahead();  // The model is likely to use the rest too.
    const TensorId id = flow_.write(layout);
    graph_.sources.push_back({.tensor = id, .kind = SourceKind::kWeight, .left_out = true});
    keep(id, placed, summaries, Stored::kNothing);
    return true;
  }
  return false;
}

void Recorder::add_source(OperatorCall& call, Tensor view, SourceKind kind, Summaries& summaries) {
  view = without_repeats(std::move(view));
  if (kind == SourceKind::kWeight && !checkpoint_.empty() &&
      add_left_out_weight(call, view, summaries))
    return;
  const TensorId id = flow_.write(view);
  graph_.sources.push_back({id, kind});
  keep(id, call.before.view(view), summaries, Stored::kAll);
}

void Recorder::add_input_source(OperatorCall& call, size_t input) {
  Tensor view = call.inputs[input];
  const std::string weight = input < call.naming.weights.size() ? call.naming.weights[input] : "";
  view.name = weight.empty() ? text("{}:{}", call.naming.layer, view.name) : weight;
  add_source(call, std::move(view), weight.empty() ? SourceKind::kInput : SourceKind::kWeight,
             call.summaries_before);
}

void Recorder::read_input(OperatorCall& call, const Tensor& view, Summaries& summaries) {
  const TensorId id = flow_.read(view);
  const bool undefined = flow_.is_undefined(view);
  if (!undefined && !digests_.contains(id))
    digests_[id] = combined_digest(view.type, summaries.of(call.before.view(view)).digests);
  call.layer.inputs.push_back(id);
  call.record.input_digests.push_back(undefined ? 0 : digests_[id]);
}

void Recorder::read_constant(OperatorCall& call, const PlacedView& placed, double value) {
  const auto [found, is_new] = constants_.try_emplace({placed.view.dtype, bits_of(value)});
  TensorId& id = found->second;
  if (is_new) {
    id = graph_.add_tensor(flow_.new_name(text("{}", value)), type_of(placed.view));
    graph_.sources.push_back({id, SourceKind::kWeight, Recipe{Distribution::kConstant, value}});
    keep(id, placed, call.summaries_after, Stored::kNothing);
  }
  call.layer.inputs.push_back(id);
  call.record.input_digests.push_back(digests_[id]);
}

void Recorder::read_drawn(OperatorCall& call, const PlacedView& placed) {
  const TensorId id =
      graph_.add_tensor(flow_.new_name(call.layer.name + ":drawn"), type_of(placed.view));
  graph_.sources.push_back({.tensor = id, .synthetic = call.inputs.empty()});
  keep(id, placed, call.summaries_after, Stored::kAll);
  call.layer.inputs.push_back(id);
  call.record.input_digests.push_back(digests_[id]);
}

/// A source makes a new version of its storage, so all sources must be added before this.
void Recorder::read_all_inputs(OperatorCall& call) {
  call.layer.inputs.clear();
  call.record.input_digests.clear();
  for (size_t i = 0; i < call.own_inputs.size(); ++i) {
    const auto& [view, constant, drawn] = call.own_inputs[i];
    if (!view) {
      call.layer.inputs.push_back(kNoTensor);
      call.record.input_digests.push_back(0);
    } else if (constant) {
      read_constant(call, call.placed_inputs[i], *constant);
    } else {
      drawn ? read_drawn(call, call.placed_inputs[i])
            : read_input(call, *view, call.summaries_after);
    }
  }
  for (const Tensor& view : call.inputs) read_input(call, view, call.summaries_before);
}

pytorch::BegunLayer Recorder::as_begun(OperatorCall& call) {
  read_all_inputs(call);
  pytorch::BegunLayer begun{call.layer, call.record.input_digests};
  make_shareable(begun.layer.framework.value());
  return begun;
}

void Recorder::add_inputs(OperatorCall& call) {
  for (const Tensor& view : call.inputs) {
    if (!digests_.contains(flow_.find(view))) call.summaries_before.want(call.before.view(view));
  }
  call.before.take_digests(call.summaries_before);
  check_memory(call);
  call.layer.name = flow_.new_name(call.naming.layer);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!flow_.covers(call.inputs[i])) add_input_source(call, i);
  }
}

void Recorder::begin(OperatorCall& call) {
  add_inputs(call);
  pytorch::Additions more{.begun = as_begun(call)};
  stream_.send(recording_, std::move(more));
  shared_memory().operator_runs() = true;
}

void Recorder::fail(OperatorCall& call, const Failure& failure) {
  shared_memory().operator_runs() = false;
  // A digest bundle could make the inputs again only with the same bits. After a crash the GPU
  // cannot be read.
  const bool stores_inputs =
      recording_.keep == Keep::kDigest && !(failure.crashed && call.gpu() >= 0);
  for (size_t i = 0; stores_inputs && i < call.inputs.size(); ++i) {
    if (!flow_.is_undefined(call.inputs[i])) add_input_source(call, i);
  }
  pytorch::add_unfinished_layer(recording_, as_begun(call), failure.reason, failure.crashed);
  if (failure.nonfinite)
    recording_.layers.back().nonfinite = NewNonfinite{.value = *failure.nonfinite};
  stream_.send(recording_);
}

/// Stores only the changes if an operator alters a small part of a large input, such as a cache.
void Recorder::keep_changes(OperatorCall& call, const Tensor& output, const PlacedView& placed) {
  constexpr int64_t kLeastBytes = 64 << 10;
  const std::vector<TensorId>& inputs = call.layer.inputs;
  const auto input = std::ranges::find_if(inputs, [&](TensorId id) {
    if (id == kNoTensor) return false;
    const Tensor& it = graph_.tensor(id);
    return it.storage == output.storage && it.offset == output.offset && it.type == output.type &&
           it.strides == output.strides;
  });
  const int64_t bytes = byte_count(output.type);
  if (bytes < kLeastBytes || input == inputs.end()) return;
  const auto position = input - inputs.begin();
  const PlacedView& earlier = call.placed_inputs[position];
  // Packing and downloading are slow, so the tensor is first checked in place for few changes.
  if (earlier.device == placed.device && !placed.device->memory().is_host() &&
      placed.device->difference(earlier.view, placed.view).differing * 64 >
          static_cast<uint64_t>(bytes)) {
    return;
  }
  std::vector<Buffer> copies;
  const View before = on_host(earlier, copies);
  const View after = on_host(placed, copies);
  const auto memory = [](const View& view) {
    return std::span(static_cast<const std::byte*>(view.data), static_cast<size_t>(reach_of(view)));
  };
  if (!is_contiguous(before) && !patch_between(memory(before), memory(after), bytes / 4)) return;
  tensor_writer_.keep_changes(output.name, Packed(cpu_device(), after),
                              combined_digest(output.type, call.summaries_after.of(placed).digests),
                              Packed(cpu_device(), before), call.record.input_digests[position]);
}

void Recorder::add_results(OperatorCall& call) {
  shared_memory().operator_runs() = false;
  for (const auto& [view, constant, drawn] : call.own_inputs) {
    if (view && !constant && !drawn && !digests_.contains(flow_.find(*view)))
      call.summaries_after.want(call.before.view(*view));
  }
  call.summarize_results();
  for (const auto& [view, constant, drawn] : call.own_inputs) {
    if (!view || constant || drawn || flow_.covers(*view)) continue;
    Tensor operand = *view;
    operand.name = call.layer.name + ":operand";
    add_source(call, std::move(operand), SourceKind::kInput, call.summaries_after);
  }
  read_all_inputs(call);
  flow_.update(call.before, call.after);
  // A replay cannot make a random layer's outputs again.
  const bool whole = recording_.keep == Keep::kFull || is_reused(call.layer);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    auto [view, role, result, padded] = call.outputs[i];
    const std::string part =
        view.name.empty() && call.outputs.size() > 1 ? text("{}", result) : view.name;
    view.name = call.layer.name + ":" + (part.empty() ? "out" : part);
    const TensorId id = call.layer.outputs[i].tensor = flow_.write_output(view, role);
    if (role == Role::kUndefined) continue;
    const PlacedView placed = call.after.view(view);
    if (whole) keep_changes(call, graph_.tensor(id), placed);
    const bool is_small = element_count(view.type.shape) <= kSampleSize;
    keep(id, placed, call.summaries_after, whole && !is_small ? Stored::kAll : Stored::kSample);
  }
}

void Recorder::adopt(OperatorCall& call) {
  add_inputs(call);
  // Views are numbered as they are first read, so the order must be that of begin().
  for (const Tensor& view : call.inputs) flow_.read(view);
  add_results(call);
  finish(call);
}

void Recorder::finish(OperatorCall& call) {
  Finding& finding = call.record.finding;
  if (!finding.evidence.empty() && ++with_evidence_ > kLayersWithEvidence) finding.evidence.clear();
  make_shareable(call.layer.framework.value());  // The referee needed the real call.
  graph_.layers.push_back(std::move(call.layer));
  recording_.layers.push_back(std::move(call.record));
  stream_.send(recording_);
}

}  // namespace firstdiff::live
