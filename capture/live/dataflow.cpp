#include "capture/live/dataflow.h"

#include <algorithm>

#include "base/anonymous.h"

namespace firstdiff::live {

bool has_no_gaps(const Tensor& view) {
  int64_t reach = 1;
  for (const auto& [stride, size] : axes_by_stride(view)) {
    if (stride > reach) return false;
    reach += (size - 1) * stride;
  }
  return true;
}

Tensor without_repeats(Tensor view) {
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (view.strides[axis] == 0)
      view.type.shape[axis] = std::min<int64_t>(view.type.shape[axis], 1);
  }
  return view;
}

Dataflow::State& Dataflow::state_for(const LiveStorage& storage) {
  const auto [found, is_new] =
      states_.try_emplace(storage.number, State{std::ssize(graph_.storages)});
  if (is_new) {
    const int64_t device = devices_.try_emplace(storage.gpu, std::ssize(devices_)).first->second;
    graph_.storages.push_back({storage.bytes, storage.misalignment, device});
  }
  return found->second;
}

void Dataflow::uncover(State& state, int64_t first, int64_t end) {
  std::map<int64_t, int64_t> left;
  for (const auto& [start, stop] : state.covered) {
    if (start < first) left[start] = std::min(stop, first);
    if (stop > end) left[std::max(start, end)] = stop;
  }
  state.covered = std::move(left);
  std::erase_if(state.sparse, [&](const auto& entry) {
    const auto [start, stop] = byte_range(entry.second);
    return start < end && stop > first;
  });
}

bool Dataflow::check(const Snapshot& before) {
  bool written_unseen = false;
  for (const auto& [number, held] : before.parts()) {
    State& state = state_for(held.storage);
    for (int64_t chunk = held.first / kChunkBytes; const uint64_t digest : held.digests) {
      const auto [known, is_new] = state.digests.try_emplace(chunk, digest);
      const bool changed = std::exchange(known->second, digest) != digest;
      if (is_new || changed) uncover(state, chunk * kChunkBytes, (chunk + 1) * kChunkBytes);
      written_unseen |= changed && held.storage.watched != 0 && !state.undefined;
      ++chunk;
    }
  }
  return written_unseen;
}

void Dataflow::update(const Snapshot& before, const Snapshot& after) {
  for (const auto& [number, held] : after.parts()) {
    State& state = state_for(held.storage);
    const auto shown = before.parts().find(number);
    for (int64_t start = held.first; const uint64_t digest : held.digests) {
      if (shown == before.parts().end() || start < shown->second.first ||
          start >= shown->second.end) {
        uncover(state, start, start + kChunkBytes);
      }
      state.digests[start / kChunkBytes] = digest;
      start += kChunkBytes;
    }
  }
}

bool Dataflow::covers(const Tensor& view) const {
  const State& state = states_.at(view.storage);
  const auto [first, end] = byte_range(view);
  if (first == end) return state.version >= 0;
  const auto next = state.covered.upper_bound(first);
  if (next != state.covered.begin() && std::prev(next)->second >= end) return true;
  const auto [from, to] = state.sparse.equal_range(view.offset);
  return std::any_of(from, to, [&](const auto& entry) {
    return entry.second.type.dtype == view.type.dtype &&
           axes_by_stride(entry.second) == axes_by_stride(view);
  });
}

TensorId Dataflow::add(State& state, Tensor view) {
  view.name = new_name(view.name);
  view.storage = state.id;
  view.version = state.version;
  const int64_t offset = graph_.tensors.emplace_back(std::move(view)).offset;
  return state.tensors.emplace(offset, std::ssize(graph_.tensors) - 1)->second;
}

TensorId Dataflow::write(const Tensor& view) {
  State& state = states_.at(view.storage);
  auto [first, end] = byte_range(view);
  if (!has_no_gaps(view)) {
    if (!covers(view)) state.sparse.emplace(view.offset, view);
  } else if (first < end) {
    auto run = state.covered.upper_bound(first);
    if (run != state.covered.begin() && std::prev(run)->second >= first) --run;
    for (; run != state.covered.end() && run->first <= end; run = state.covered.erase(run))
      std::tie(first, end) = std::pair(std::min(first, run->first), std::max(end, run->second));
    state.covered[first] = end;
  }
  ++state.version;
  state.tensors.clear();
  state.undefined = false;
  return state.written = add(state, view);
}

TensorId Dataflow::write_output(const Tensor& view, Role role) {
  const TensorId id = write(view);
  State& state = states_.at(view.storage);
  state.undefined = role == Role::kUndefined;
  state.output = state.undefined ? kNoTensor : id;
  return id;
}

TensorId Dataflow::latest_output(int64_t storage) const {
  const auto state = states_.find(storage);
  return state == states_.end() ? kNoTensor : state->second.output;
}

TensorId Dataflow::find(const Tensor& view) const {
  const auto state = states_.find(view.storage);
  if (state == states_.end()) return kNoTensor;
  for (auto [at, end] = state->second.tensors.equal_range(view.offset); at != end; ++at) {
    const Tensor& known = graph_.tensor(at->second);
    if (known.type == view.type && known.strides == view.strides) return at->second;
  }
  return kNoTensor;
}

TensorId Dataflow::read(const Tensor& view) {
  if (const TensorId known = find(view); known != kNoTensor) return known;
  State& state = states_.at(view.storage);
  Tensor other = view;
  other.name = graph_.tensor(state.written).name + " (view)";
  return add(state, other);
}

bool Dataflow::is_undefined(const Tensor& view) const { return states_.at(view.storage).undefined; }

std::optional<StorageId> Dataflow::end(int64_t storage) {
  const auto state = states_.extract(storage);
  return state ? std::optional(state.mapped().id) : std::nullopt;
}

std::string Dataflow::new_name(const std::string& wanted) {
  const std::string name = anonymous_name(wanted);
  const int64_t count = ++names_[name];
  return count == 1 ? name : text("{}#{}", name, count);
}

}  // namespace firstdiff::live
