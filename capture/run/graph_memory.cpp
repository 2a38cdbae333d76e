#include "capture/run/graph_memory.h"

#include <algorithm>

#include "base/profile.h"
#include "kernels/core/views.h"
#include "kernels/reference/element_verdict.h"
#include "kernels/run/packed.h"

namespace firstdiff {
namespace {

constexpr int64_t kGuardBytes = 4096;
static_assert(kGuardBytes % kAlignment == 0);

std::vector<TensorId> operands_of(const Layer& layer) {
  std::vector<TensorId> ids = layer.inputs;
  std::erase(ids, kNoTensor);
  for (const Output& output : layer.outputs) ids.push_back(output.tensor);
  return ids;
}

}  // namespace

GraphMemory::GraphMemory(const Graph& graph, Device& device, SourceLoader loader)
    : graph_(graph),
      device_(device),
      loader_(std::move(loader)),
      states_(graph.storages.size()),
      digests_(graph.tensors.size()) {
  for (const Source& source : graph.sources) {
    state_of(source.tensor).sources[graph.tensor(source.tensor).version] = &source;
  }
  for (int64_t index = 0; index < std::ssize(graph.layers); ++index) {
    for (const TensorId id : operands_of(graph.layers[index])) state_of(id).last_use = index;
    for (const auto& [id, role] : graph.layers[index].outputs) {
      if (role == Role::kUndefined) state_of(id).undefined.insert(graph.tensor(id).version);
    }
  }
}

std::byte* GraphMemory::start_of(StorageId storage) const {
  return states_[storage].buffer.get() + kGuardBytes + graph_.storage(storage).misalignment;
}

View GraphMemory::view(TensorId tensor) const {
  if (tensor == kNoTensor) return {};
  const Tensor& described = graph_.tensor(tensor);
  return make_view(start_of(described.storage) + described.offset * size_of(described.type.dtype),
                   described.type, described.strides);
}

void GraphMemory::allocate(TensorId tensor) {
  State& state = state_of(tensor);
  if (state.buffer) return;
  const Storage& storage = graph_.storage(graph_.tensor(tensor).storage);
  const int64_t bytes = storage.misalignment + storage.bytes + 2 * kGuardBytes;
  try {
    state.buffer = device_.memory().allocate(bytes);
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>("no room for '{}' ({}): {}", graph_.tensor(tensor).name,
                      type_text(graph_.tensor(tensor).type), error.what());
  }
  device_.memory().fill(state.buffer.get(), kMarkerByte, bytes);
}

void GraphMemory::advance(TensorId tensor, int64_t version) {
  State& state = state_of(tensor);
  for (; state.version < version; ++state.version) {
    const auto found = state.sources.find(state.version + 1);
    if (found == state.sources.end()) continue;  // A layer that was passed over wrote it.
    const Source& source = *found->second;
    loader_(source, view(source.tensor));
    // After a later write was passed over, this must not make the storage known again.
    if (state.unknown_outputs.empty() || state.version + 1 == version)
      set(source.tensor, std::nullopt);
  }
}

void GraphMemory::set(TensorId tensor, std::optional<uint64_t> digest) {
  const Tensor& described = graph_.tensor(tensor);
  State& state = state_of(tensor);
  digests_[tensor] = digest;
  const int64_t bytes = graph_.storage(described.storage).bytes;
  if (byte_count(described.type) == bytes && reach_of(view(tensor)) == bytes)
    state.unknown_outputs.clear();
  state.unknown_outputs.erase(tensor);
}

Call GraphMemory::prepare(int64_t layer) {
  const Timed timed("preparing operands");
  Call call{.layer = &graph_.layers[layer]};
  // Loading takes long, so a lack of memory is found first.
  for (const TensorId id : operands_of(*call.layer)) allocate(id);
  for (const TensorId id : call.layer->inputs) {
    if (id != kNoTensor) advance(id, graph_.tensor(id).version);
    call.inputs.push_back(view(id));
  }
  for (const Output& output : call.layer->outputs) {
    const int64_t version = graph_.tensor(output.tensor).version;
    advance(output.tensor, version - 1);
    const View& to = call.outputs.emplace_back(view(output.tensor));
    const bool in_place =
        std::ranges::any_of(call.inputs, [&](const View& input) { return overlap(input, to); });
    if (version > 0 && !in_place) mark_unwritten(device_, to);
    state_of(output.tensor).version = version;
  }
  return call;
}

void GraphMemory::retire(int64_t layer) {
  for (const TensorId id : operands_of(graph_.layers[layer])) {
    if (state_of(id).last_use == layer) state_of(id).buffer.reset();
  }
}

void GraphMemory::pass_over(int64_t layer) {
  for (const Output& output : graph_.layers[layer].outputs) forget(output.tensor);
  retire(layer);
}

void GraphMemory::forget(TensorId output) { state_of(output).unknown_outputs.insert(output); }

bool GraphMemory::known(TensorId tensor) const {
  return tensor == kNoTensor || states_[graph_.tensor(tensor).storage].unknown_outputs.empty();
}

bool GraphMemory::is_undefined(TensorId tensor) const {
  const Tensor& described = graph_.tensor(tensor);
  return states_[described.storage].undefined.contains(described.version);
}

uint64_t GraphMemory::digest(TensorId tensor) {
  if (tensor == kNoTensor || is_undefined(tensor)) return 0;
  std::optional<uint64_t>& digest = digests_[tensor];
  if (!digest)
    digest = combined_digest(graph_.tensor(tensor).type, Packed(device_, view(tensor)).digests());
  return *digest;
}

std::optional<std::string> GraphMemory::guard_damage(TensorId tensor) {
  const StorageId storage = graph_.tensor(tensor).storage;
  std::optional<std::string> damage;
  std::vector<std::byte> zone(kGuardBytes);
  for (const bool after : {false, true}) {
    std::byte* start = start_of(storage) + (after ? graph_.storage(storage).bytes : -kGuardBytes);
    device_.memory().download(zone, start);
    const auto changed = kGuardBytes - std::ranges::count(zone, std::byte{kMarkerByte});
    if (changed == 0) continue;
    damage =
        text("{} {}", count_text(changed, "byte"), after ? "past the end" : "before the start");
    device_.memory().fill(start, kMarkerByte, kGuardBytes);
  }
  return damage;
}

}  // namespace firstdiff
