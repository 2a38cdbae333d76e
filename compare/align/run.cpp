#include "compare/align/run.h"

#include <algorithm>
#include <unordered_map>

#include "capture/pytorch/composites.h"
#include "kernels/core/device_copy.h"
#include "kernels/core/views.h"

namespace firstdiff::align {
namespace {

constexpr size_t kMostWritesInView = 256;
constexpr int64_t kMostWritesScanned = 4096;

bool only_copies(const Graph& graph, const Layer& layer) {
  if (layer.op != "copy" && layer.op != "cast" && layer.op != kDeviceCopy) return false;
  const DType from = graph.tensor(layer.inputs.at(0)).type.dtype;
  const DType to = graph.tensor(layer.outputs.at(0).tensor).type.dtype;
  return from == to || (is_float(from) && is_float(to));
}

bool is_dense(const Tensor& tensor) {
  return element_count(tensor.type.shape) == extent(tensor.type.shape, tensor.strides);
}

/// The row-major position of the element that lies at `offset` in the storage.
std::optional<int64_t> position_at(const Tensor& write, int64_t offset) {
  const Shape& shape = write.type.shape;
  const Shape steps = contiguous_strides(shape);
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return std::nullopt;
    if (shape[axis] > 1 && write.strides[axis] > 0) axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater{}, [&](size_t axis) { return write.strides[axis]; });
  int64_t rest = offset - write.offset;
  int64_t position = 0;
  for (const size_t axis : axes) {
    if (rest < 0 || rest / write.strides[axis] >= shape[axis]) return std::nullopt;
    position += rest / write.strides[axis] * steps[axis];
    rest %= write.strides[axis];
  }
  return rest == 0 ? std::optional(position) : std::nullopt;
}

}  // namespace

Run::Run(const Bundle& bundle)
    : bundle_(bundle),
      writers_(graph().tensors.size(), kNoLayer),
      sources_(graph().tensors.size()),
      versions_(graph().storages.size()),
      carries_data_(graph().tensors.size()) {
  for (const Source& source : graph().sources) {
    const TensorType& type = tensor(source.tensor).type;
    sources_[source.tensor] = &source;
    const bool is_constant =
        source.recipe && source.recipe->distribution == Distribution::kConstant;
    carries_data_[source.tensor] = !is_constant && is_float(type.dtype) && !type.shape.empty();
    add_write(source.tensor);
  }
  std::unordered_map<const std::string*, bool> composites;  // Equal texts share their memory.
  for (int64_t index = 0; const Layer& layer : graph().layers) {
    const auto [composite, is_new] =
        composites.try_emplace(layer.framework ? &layer.framework->arguments.str() : nullptr);
    if (is_new) composite->second = pytorch::is_composite(layer);
    const LayerKind plain =
        only_copies(graph(), layer) ? LayerKind::kCopy : LayerKind::kComputation;
    kinds_.push_back(composite->second ? LayerKind::kComposite : plain);
    const bool reads_data =
        is_reused(layer) ||
        std::ranges::any_of(operands(index), [&](TensorId id) { return carries_data(id); });
    for (const Output& output : layer.outputs) {
      add_write(output.tensor);
      writers_[output.tensor] = index;
      const TensorId beneath = write_beneath(output.tensor);
      carries_data_[output.tensor] = reads_data || (beneath != kNoTensor && carries_data_[beneath]);
    }
    ++index;
  }
}

void Run::add_write(TensorId id) {
  std::vector<TensorId>& versions = versions_[tensor(id).storage];
  const auto version = static_cast<size_t>(tensor(id).version);
  versions.resize(std::max(versions.size(), version + 1), kNoTensor);
  versions[version] = id;
}

// Format version 1 has no origins, but its layers are called MODULE/OPERATOR.
std::string_view Run::module(int64_t index) const {
  const Layer& it = layer(index);
  if (it.origin) return it.origin->module;
  const size_t slash = it.name.find('/');
  if (slash == std::string::npos || it.name.starts_with("backward/")) return "";
  return std::string_view(it.name).substr(0, slash);
}

std::optional<int64_t> Run::step(int64_t index) const {
  const std::optional<Origin>& origin = layer(index).origin;
  return origin ? origin->step : std::nullopt;
}

bool Run::is_backward(int64_t index) const {
  const std::string& name = layer(index).name;
  return name.starts_with("backward/") || name.find("/backward/") != std::string::npos;
}

bool Run::decides(int64_t index) const {
  return std::ranges::any_of(results(index), [&](TensorId id) { return is_decision(id); });
}

bool Run::is_decision(TensorId write) const {
  const int64_t index = writer(write);
  if (is_float(tensor(write).type.dtype) && !layer(index).call.starts_with("aten::bernoulli"))
    return false;
  return std::ranges::any_of(operands(index), [&](TensorId id) {
    return id != kNoTensor && is_float(tensor(id).type.dtype) && carries_data(id);
  });
}

std::span<const TensorId> Run::operands(int64_t index) const {
  const Layer& it = layer(index);
  const std::span<const TensorId> all(it.inputs);
  return it.op != kOpaque && it.framework ? all.first(it.framework->own_inputs) : all;
}

std::vector<TensorId> Run::results(int64_t index) const {
  std::vector<TensorId> ids;
  for (const Output& output : layer(index).outputs) {
    if (recording().tensors[output.tensor]) ids.push_back(output.tensor);
  }
  return ids;
}

TensorId Run::weight_in(TensorId view) const {
  const std::vector<TensorId>& versions = versions_[tensor(view).storage];
  const Source* first =
      versions.empty() || versions.front() == kNoTensor ? nullptr : source(versions.front());
  return first != nullptr && first->kind == SourceKind::kWeight ? first->tensor : kNoTensor;
}

TensorId Run::last_write(TensorId view) const {
  if (view == kNoTensor) return kNoTensor;
  const std::vector<TensorId>& versions = versions_[tensor(view).storage];
  const auto version = static_cast<size_t>(tensor(view).version);
  return version < versions.size() ? versions[version] : kNoTensor;
}

TensorId Run::write_beneath(TensorId write) const {
  const Tensor& it = tensor(write);
  const bool fills = byte_count(it.type) == graph().storage(it.storage).bytes;
  return it.version == 0 || fills ? kNoTensor : versions_[it.storage][it.version - 1];
}

std::vector<TensorId> Run::writes_in(TensorId view) const {
  const Tensor& seen = tensor(view);
  const auto [first, end] = byte_range(seen);
  std::vector<TensorId> writes;
  int64_t scanned = 0;
  for (TensorId id = last_write(view); id != kNoTensor; id = write_beneath(id)) {
    if (++scanned > kMostWritesScanned || writes.size() == kMostWritesInView) return {};
    const Tensor& write = tensor(id);
    const auto [from, to] = byte_range(write);
    if (first < end && (to <= first || from >= end)) continue;
    writes.push_back(id);
    if ((from <= first && to >= end && is_dense(write)) || have_one_layout(write, seen)) break;
  }
  return writes;
}

std::optional<Run::Element> Run::locate(TensorId view, int64_t position,
                                        std::span<const TensorId> writes) const {
  const Tensor& seen = tensor(view);
  const int64_t offset =
      seen.offset + make_view(nullptr, seen.type, seen.strides).offset_of(position);
  for (const TensorId id : writes) {
    if (tensor(id).type.dtype != seen.type.dtype) break;
    if (const auto found = position_at(tensor(id), offset)) return Element{id, *found};
  }
  return std::nullopt;
}

bool Run::carries_data(TensorId view) const {
  const TensorId write = last_write(view);
  return write != kNoTensor && carries_data_[write];
}

bool have_same_bits(const Runs& runs, const Both<TensorId>& tensors) {
  const auto [a, b] = tensors;
  const std::optional<TensorRecord>& first = runs[kCapture].recording().tensors[a];
  const std::optional<TensorRecord>& second = runs[kReplay].recording().tensors[b];
  return first && second && first->digests == second->digests &&
         runs[kCapture].tensor(a).type == runs[kReplay].tensor(b).type;
}

bool is_within(std::string_view module, std::string_view outer) {
  return outer.empty() || (module.starts_with(outer) &&
                           (module.size() == outer.size() || module[outer.size()] == '.'));
}

std::string_view parent_of(std::string_view module) {
  const size_t dot = module.rfind('.');
  return module.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string_view common_module(std::string_view a, std::string_view b) {
  while (!is_within(b, a)) a = parent_of(a);
  return a;
}

bool have_one_layout(const Tensor& a, const Tensor& b) {
  if (a.type.shape != b.type.shape || a.offset != b.offset) return false;
  for (size_t axis = 0; axis < a.strides.size(); ++axis) {
    if (a.type.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace firstdiff::align
