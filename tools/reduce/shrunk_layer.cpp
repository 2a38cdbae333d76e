#include "tools/reduce/shrunk_layer.h"

#include <algorithm>
#include <numeric>

#include "capture/cut/slice.h"
#include "capture/live/dataflow.h"
#include "capture/run/host_values.h"
#include "kernels/core/backend.h"
#include "tools/reduce/call_arguments.h"
#include "tools/reduce/dimensions.h"
#include "tools/reduce/operands.h"

namespace firstdiff {
namespace {

Shape shrunk_strides(const Tensor& old, const Shape& shape) {
  if (shape == old.type.shape) return old.strides;
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t axis) { return std::pair(old.strides[axis], old.type.shape[axis]); });
  Shape strides(shape.size());
  int64_t old_reach = 1;
  int64_t reach = 1;
  for (const size_t axis : order) {
    if (old.strides[axis] == 0) continue;
    strides[axis] = reach + std::max<int64_t>(old.strides[axis] - old_reach, 0);
    if (old.type.shape[axis] <= 1) continue;
    old_reach = old.strides[axis] * old.type.shape[axis];
    reach = strides[axis] * shape[axis];
  }
  return strides;
}

class LayerShrinker {
 public:
  LayerShrinker(const Model& model, const std::vector<Span>& spans)
      : old_(std::make_shared<Model>(model)), new_{model.graph} {
    for (const Tensor& tensor : model.graph.tensors) starts_.emplace_back(tensor.strides.size());
    const std::vector<Dimension> dimensions = dimensions_of(model.graph);
    for (size_t i = 0; i < spans.size(); ++i) {
      const Dimension& dimension = dimensions.at(i);
      drop_steps(new_.graph, dimension,
                 shrink_range_of(model.graph, dimension, {}).count - spans[i].count);
      for (const auto& [tensor, axis, step] : dimension.axes)
        starts_[tensor][axis] = spans[i].start * step;
    }
    for (const Tensor& tensor : std::exchange(new_.graph.tensors, {}))
      shapes_.push_back(tensor.type.shape);
    new_.graph.storages.clear();
    new_.graph.sources.clear();
  }

  Model run(const std::map<TensorId, TensorId>& leader_of) {
    Layer& layer = new_.graph.layers[0];
    for (TensorId& id : layer.inputs) {
      if (id == kNoTensor) continue;
      const TensorId leader = leader_of.at(id);
      if (!made_.contains(leader)) add_source(leader);
      if (!made_.contains(id)) add_twin(id, leader);
      id = made_.at(id);
    }
    for (Output& output : layer.outputs) {
      const TensorId leader = leader_of.at(output.tensor);
      if (leader == output.tensor) {
        made_[leader] = add_tensor(in_own_storage(leader));
      } else {
        add_twin(output.tensor, leader);
        Tensor& added = new_.graph.tensors.back();
        added.version = ++overwrites_[added.storage];
      }
      output.tensor = made_.at(output.tensor);
    }
    for (TensorId& id : new_.graph.outputs) id = made_.at(id);
    fit_call_arguments(new_.graph, layer);
    return std::move(new_);
  }

 private:
  TensorId add_tensor(Tensor tensor) {
    new_.graph.tensors.push_back(std::move(tensor));
    return std::ssize(new_.graph.tensors) - 1;
  }

  Tensor in_own_storage(TensorId id) {
    const Tensor& old = old_->graph.tensor(id);
    Tensor tensor{old.name, {old.type.dtype, shapes_[id]}, shrunk_strides(old, shapes_[id])};
    tensor.storage = std::ssize(new_.graph.storages);
    const int64_t size = size_of(old.type.dtype);
    const int64_t address = old_->graph.storage(old.storage).misalignment + old.offset * size;
    new_.graph.storages.push_back(
        {extent(tensor.type.shape, tensor.strides) * size, address % kAlignment});
    return tensor;
  }

  /// A source that sums up the sources of the operand's old storage.
  [[nodiscard]] Source origin_of(TensorId id) const {
    Source origin{.kind = SourceKind::kWeight, .synthetic = true};
    int64_t writes = 0;
    for (const Source& source : old_->graph.sources) {
      if (old_->graph.tensor(source.tensor).storage != old_->graph.tensor(id).storage) continue;
      if (source.kind == SourceKind::kInput) origin.kind = source.kind;
      origin.synthetic &= !is_private(source);
      const bool same = source.tensor == id && shapes_[id] == old_->graph.tensor(id).type.shape;
      const bool constant = source.recipe && source.recipe->distribution == Distribution::kConstant;
      origin.recipe = ++writes == 1 && (same || constant) ? source.recipe : std::nullopt;
    }
    return origin;
  }

  void add_source(TensorId id) {
    const Tensor view = in_own_storage(id);
    Source source = origin_of(id);
    const Tensor written = live::without_repeats(view);
    made_[id] = source.tensor = add_tensor(written);
    new_.graph.sources.push_back(source);
    if (std::ranges::count(view.strides, 0) > 0) {
      made_[id] = add_tensor(view);
      new_.graph.tensors.back().name += " (view)";
    }
    if (source.recipe) return;
    new_.values[source.tensor] =
        lazy_array(written.type, [old = old_, id, start = starts_[id], shape = written.type.shape] {
          return window_of(first_layer_input(*old, id), start, shape);
        });
  }

  void add_twin(TensorId id, TensorId leader) {
    const Tensor& old = old_->graph.tensor(id);
    const Tensor& led_by = new_.graph.tensor(made_.at(leader));
    Tensor twin{old.name, {old.type.dtype, shapes_[id]}, shrunk_strides(old, shapes_[id])};
    twin.storage = led_by.storage;
    for (size_t axis = 0; axis < twin.strides.size(); ++axis) {
      const int64_t same = twin_axis(old, axis, old_->graph.tensor(leader));
      if (same >= 0) twin.strides[axis] = led_by.strides[same];
    }
    made_[id] = add_tensor(std::move(twin));
  }

  std::shared_ptr<const Model> old_;
  Model new_;
  std::vector<Shape> starts_;  ///< This and the next two are indexed by old tensor id.
  std::vector<Shape> shapes_;
  std::map<TensorId, TensorId> made_;
  std::map<StorageId, int64_t> overwrites_;
};

}  // namespace

Model shrunk_layer(const Model& model, const std::vector<Span>& spans) {
  const auto leader_of =
      model.graph.layers.size() == 1 ? leading_operands(model.graph) : std::nullopt;
  if (!leader_of) fail<Unsupported>("its operands cannot be parted from each other");
  return LayerShrinker(model, spans).run(*leader_of);
}

}  // namespace firstdiff
