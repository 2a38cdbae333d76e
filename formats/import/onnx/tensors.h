// The tensors of an ONNX graph while it is imported, and the values that are known before it runs.
#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/import/model/model_builder.h"
#include "formats/import/onnx/onnx_file.h"

namespace firstdiff {

/// No tensor larger than this is computed during import.
constexpr int64_t kMostImportElements = int64_t{1} << 22;
/// The limit on all computed tensors together. It is needed because each may take only a few bytes
/// of the file.
constexpr int64_t kMostImportElementsInAll = 16 * kMostImportElements;

/// `wanted`, or `wanted` with the first free number. The result is added to `taken`.
std::string claim_name(const std::string& wanted, std::set<std::string>& taken);

/// A constant becomes a source only once a layer reads it; many only ever serve as attributes.
class OnnxTensors {
 public:
  OnnxTensors(const OnnxFile& file, ModelBuilder& builder);

  /// Whether a node or the graph's outputs read `name`.
  [[nodiscard]] bool is_used(const std::string& name) const { return used_.contains(name); }
  [[nodiscard]] bool is_defined(const std::string& name) const;

  /// A name like `wanted` that no tensor of the model has.
  std::string claim(const std::string& wanted) { return claim_name(wanted, taken_); }

  void define_constant(const std::string& name, ArrayPtr values);
  /// Adds a source that the model does not have, under a new name like `name`.
  TensorId add_constant(const std::string& name, ArrayPtr values);
  void add_layer(Layer layer, const std::vector<std::string>& outputs);

  /// Counts a tensor that is about to be computed, and throws if that is too much in all.
  void count_computed(const TensorType& type, const std::string& layer);

  // The rest take the name of a defined tensor.
  TensorId id(const std::string& name);
  [[nodiscard]] TensorType type(const std::string& name) const;
  /// Computes the layers that it depends on. If that cannot be done, throws an Error that
  /// starts with `need`.
  ArrayPtr evaluate(const std::string& name, const std::string& need);

 private:
  void collect_names(const std::vector<OnnxNode>& nodes);
  [[nodiscard]] ArrayPtr known(TensorId id) const;
  [[nodiscard]] std::set<size_t> layers_needed_for(TensorId target, const std::string& need) const;

  ModelBuilder& builder_;
  std::set<std::string> used_;
  std::set<std::string> taken_;
  std::map<std::string, ArrayPtr> constants_;
  std::map<TensorId, size_t> producers_;
  std::map<TensorId, ArrayPtr> evaluated_;
  int64_t computed_elements_ = 0;
};

}  // namespace firstdiff
