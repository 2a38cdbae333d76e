// The tensors of an ONNX graph while it is imported.
#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/import/onnx/early_values.h"
#include "formats/import/onnx/onnx_file.h"

namespace firstdiff {

/// `wanted`, or `wanted` with the first free number. The result is added to `taken`.
std::string claim_name(const std::string& wanted, std::set<std::string>& taken);

/// A constant becomes a source only once a layer reads it; many only ever serve as attributes.
class OnnxTensors {
 public:
  OnnxTensors(const OnnxFile& file, ModelBuilder& builder);

  /// Whether a node or the graph's outputs read `name`.
  [[nodiscard]] bool is_used(const std::string& name) const { return used_.contains(name); }
  [[nodiscard]] bool is_defined(const std::string& name) const;
  /// Whether a node outside all branches computes it, now or later.
  [[nodiscard]] bool is_outermost(const std::string& name) const {
    return outermost_.contains(name);
  }
  /// Whether it is defined, but not even its type is known, so that no node that reads it can run.
  [[nodiscard]] bool is_unknown(const std::string& name) const { return unknown_.contains(name); }
  /// False also for an input or a weight of a type that firstdiff lacks.
  [[nodiscard]] bool has_tensor(const std::string& name) const;

  /// A name like `wanted` that no tensor of the model has.
  std::string claim(const std::string& wanted) { return claim_name(wanted, taken_); }

  /// Claims a name like `wanted` for a tensor that the model calls `name`.
  std::string alias(const std::string& name, const std::string& wanted);

  /// Null values make it unknown.
  void define_constant(const std::string& name, ArrayPtr values);
  /// These add a source that the model does not have, under a new name like `name`. A weight is
  /// made from the model's own, and so is private data.
  TensorId add_weight(const std::string& name, ArrayPtr values);
  TensorId add_constant(const std::string& name, ArrayPtr values);
  void add_layer(Layer layer, const std::vector<std::string>& outputs);
  /// An output that the recording lacks is unknown, and has an empty tensor in its place.
  void add_opaque_layer(Layer layer, const std::vector<std::string>& outputs);

  /// Nothing if there is no recording, or if it lacks the tensor.
  [[nodiscard]] std::optional<Shape> recorded_shape(const std::string& name) const;

  /// Adds the source of a random operator's output: the recording's values, or else our own.
  TensorId add_draws(const std::string& output, ArrayPtr own);
  TensorId add_draws(const std::string& output, const TensorType& type, Recipe own);
  /// Numbers in [0, 1) that follow from --seed and the name.
  std::vector<double> random_fractions(const std::string& name, const Shape& shape);

  /// Counts a tensor that is about to be computed, and throws if that is too much in all.
  void count_computed(const TensorType& type, const std::string& layer);

  // The rest take the name of a defined tensor.
  TensorId id(const std::string& name);
  [[nodiscard]] TensorType type(const std::string& name) const;
  /// These compute the layers that it depends on. If that cannot be done, they throw an Error that
  /// starts with `need`.
  ArrayPtr evaluate(const std::string& name, const std::string& need);
  int64_t nonzero_count(const std::string& name, const std::string& need);

  [[nodiscard]] const EarlyValues& early_values() const { return early_values_; }

 private:
  void collect_names(const std::vector<OnnxNode>& nodes);
  void require_new(const std::string& name) const;
  [[nodiscard]] ArrayPtr recorded_draws(const std::string& output, const TensorType& type) const;
  [[nodiscard]] uint64_t seed_of(const std::string& name) const;

  ModelBuilder& builder_;
  std::set<std::string> used_;
  std::set<std::string> taken_;
  std::set<std::string> outermost_;
  std::map<std::string, ArrayPtr> constants_;
  std::set<std::string> unknown_;
  EarlyValues early_values_{builder_};
  int64_t computed_elements_ = 0;
};

}  // namespace firstdiff
