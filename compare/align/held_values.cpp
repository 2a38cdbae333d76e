#include "compare/align/held_values.h"

#include <algorithm>

#include "formats/core/sample.h"
#include "kernels/core/device.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff::align {
namespace {

/// The tensor as it lies in `memory`, which begins at element `start` of its storage.
Held placed_in(const Held& memory, int64_t start, const Tensor& tensor) {
  const DType dtype = memory.view.dtype;
  std::byte* first = memory.memory->data() + (tensor.offset - start) * size_of(dtype);
  return {memory.memory, make_view(first, {dtype, tensor.type.shape}, tensor.strides)};
}

int64_t end_of(const Tensor& tensor) {
  return tensor.offset + extent(tensor.type.shape, tensor.strides);
}

/// Whether the view has the write's elements in the same row-major order.
bool is_reshaped(const Tensor& view, const Tensor& write) {
  return view.type.dtype == write.type.dtype &&
         (have_one_layout(view, write) ||
          (view.offset == write.offset && end_of(view) == end_of(write) &&
           is_contiguous(view.type.shape, view.strides) &&
           is_contiguous(write.type.shape, write.strides)));
}

Values sample_of(const Array& all) {
  Values values{.count = element_count(all.type().shape)};
  for (int64_t i = 0; i < kSampleSize; ++i)
    values.numbers.push_back(read_value(all, sample_position(i, values.count)));
  return values;
}

}  // namespace

Held new_held(const TensorType& type) {
  const TensorType held{held_dtype(type.dtype), type.shape};
  auto memory = std::make_shared<std::vector<std::byte>>(static_cast<size_t>(byte_count(held)));
  return {memory, contiguous_view(memory->data(), held)};
}

std::optional<Held> stored_write(const Run& run, TensorId write) {
  const TensorType& type = run.tensor(write).type;
  if (element_count(type.shape) > kMostHeldElements) return std::nullopt;
  const Source* source = run.source(write);
  const ArrayPtr values = run.bundle().values(write);
  if (!values && (source == nullptr || !source->recipe)) return std::nullopt;
  std::vector<std::byte> bytes =
      values ? read_bytes(*values) : std::vector<std::byte>(static_cast<size_t>(byte_count(type)));
  const View stored = contiguous_view(bytes.data(), type);
  if (!values) cpu_device().generate(source->recipe.value(), stored);
  Held held = new_held(type);
  cpu_device().assign(held.view, stored);
  return held;
}

std::optional<Held> assemble(const Run& run, TensorId view,
                             const std::function<std::optional<Held>(TensorId)>& values_of_write) {
  const Tensor& seen = run.tensor(view);
  if (element_count(seen.type.shape) == 0) return new_held(seen.type);
  const std::vector<TensorId> writes = run.writes_in(view);
  int64_t start = seen.offset;
  int64_t end = end_of(seen);
  for (const TensorId id : writes) {
    if (run.tensor(id).type.dtype != seen.type.dtype) return std::nullopt;
    start = std::min(start, run.tensor(id).offset);
    end = std::max(end, end_of(run.tensor(id)));
  }
  if (writes.empty() || std::max(end - start, element_count(seen.type.shape)) > kMostHeldElements)
    return std::nullopt;
  const Tensor& last = run.tensor(writes.front());
  if (have_one_layout(last, seen)) return values_of_write(writes.front());
  if (start == last.offset && end == end_of(last) && is_contiguous(last.type.shape, last.strides)) {
    const std::optional<Held> whole = values_of_write(writes.front());
    return whole ? std::optional(placed_in(*whole, start, seen)) : std::nullopt;
  }
  const Held memory = new_held({seen.type.dtype, {end - start}});
  for (size_t age = writes.size(); age-- > 0;) {
    const TensorId id = writes[age];
    const std::optional<Held> part = values_of_write(id);
    if (!part) return std::nullopt;
    cpu_device().assign(placed_in(memory, start, run.tensor(id)).view, part->view);
  }
  return placed_in(memory, start, seen);
}

Values values_of(const Held& held) {
  const int64_t count = held.view.count();
  Values values{std::vector<double>(static_cast<size_t>(count)), count};
  cpu_device().assign(contiguous_view(values.numbers.data(), {DType::kFloat64, {count}}),
                      held.view);
  return values;
}

std::optional<Values> stored_values(const Run& run, TensorId view) {
  const auto stored = [&](TensorId write) { return stored_write(run, write); };
  if (const std::optional<Held> held = assemble(run, view, stored)) return values_of(*held);
  const TensorId write = run.last_write(view);
  if (write == kNoTensor || !is_reshaped(run.tensor(view), run.tensor(write))) return std::nullopt;
  if (const ArrayPtr all = run.bundle().values(write)) return sample_of(*all);
  const ArrayPtr sample = run.bundle().sample(write);
  if (!sample) return std::nullopt;
  return Values{read_values(*sample), element_count(run.tensor(view).type.shape)};
}

std::optional<Both<Values>> comparable_values(const Runs& runs, const Both<TensorId>& views) {
  std::optional<Values> a = stored_values(runs[kCapture], views[kCapture]);
  std::optional<Values> b = stored_values(runs[kReplay], views[kReplay]);
  if (!a || !b || a->count != b->count) return std::nullopt;
  return Both<Values>{std::move(*a), std::move(*b)};
}

}  // namespace firstdiff::align
