// Owns a descriptor of cuDNN's graph API.
#pragma once

#include "kernels/cuda/graph/operation_graph.h"
#include "kernels/cuda/libraries/cudnn_api.h"

namespace firstdiff::cuda::graph {

class Descriptor {
 public:
  Descriptor(const CudnnApi& cudnn, Kind kind);
  /// Makes a finalised descriptor. `earlier` has those of the nodes that it refers to.
  Descriptor(const CudnnApi& cudnn, const Node& node, const std::vector<Descriptor>& earlier);

  [[nodiscard]] void* get() const { return handle_.get(); }

  /// `Value` is the C type of the field's values.
  template <class Value>
  void set(Field field, const std::vector<Value>& values) {
    calls().set(get(), field.name, static_cast<int>(field.type), std::ssize(values), values.data());
  }
  void finalize() { calls().finalize(get()); }

  template <class Value>
  [[nodiscard]] std::vector<Value> values(Field field, int64_t most) const {
    std::vector<Value> found(most);
    found.resize(read(field, most, found.data()));
    return found;
  }
  [[nodiscard]] int64_t number(Field field) const { return values<int64_t>(field, 1).at(0); }

  /// Not every field can say how many values it has.
  [[nodiscard]] int64_t count(Field field) const { return read(field, 0, nullptr); }
  /// The descriptors that a field holds, which are of this kind.
  [[nodiscard]] std::vector<Descriptor> parts(Field field, Kind kind, int64_t most) const;
  [[nodiscard]] Descriptor part(Field field, Kind kind) const;

 private:
  [[nodiscard]] const CudnnApi::GraphCalls& calls() const { return cudnn_->graph(); }
  /// Returns how many of the `most` values it has filled.
  int64_t read(Field field, int64_t most, void* into) const;

  const CudnnApi* cudnn_;
  Handle handle_;
};

}  // namespace firstdiff::cuda::graph
