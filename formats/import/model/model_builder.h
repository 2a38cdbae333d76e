// What the importers share: named tensors, seeds, and the user's --input and --shape.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/arrays/array_files.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// The seed of a generated tensor. Bundles' digests depend on it, so it must never change.
uint64_t tensor_seed(uint64_t model_seed, std::string_view name);

class ModelBuilder {
 public:
  ModelBuilder(const std::filesystem::path& path, const ModelOptions& options,
               const OpCatalog& ops);

  [[nodiscard]] const Graph& graph() const { return model_.graph; }
  [[nodiscard]] const ModelOptions& options() const { return options_; }
  [[nodiscard]] const OpCatalog& ops() const { return ops_; }

  [[nodiscard]] std::optional<TensorId> find(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> tensor_names() const;
  /// The values of a source that has no recipe; otherwise null.
  [[nodiscard]] ArrayPtr values(TensorId id) const;

  /// Throws if --input names anything but one of `sources`, or --shape anything but `resizable`.
  void check_option_names(const std::vector<std::string>& sources,
                          const std::vector<std::string>& resizable) const;
  /// The array that --input gives for `name`, as `dtype`, or null. It agrees with any --shape.
  ArrayPtr given_values(const std::string& name, DType dtype);
  [[nodiscard]] std::optional<Shape> given_shape(const std::string& name) const;

  /// An array from a file; see ArrayFiles::open().
  ArrayPtr open(const std::filesystem::path& path, const std::string& key, UnnamedArray unnamed);
  /// Notes that these values come from a file that the model names. They are left out of the model
  /// unless a layer reads them.
  void note_file(const ArrayPtr& values, const std::filesystem::path& file) {
    source_files_[values] = file;
  }
  /// Converts the array. Rounding a float adds a note. An overflow is refused, and so is any other
  /// conversion that changes a value.
  ArrayPtr as_dtype(ArrayPtr array, DType dtype, const std::string& name);

  TensorId add_source(const std::string& name, SourceKind kind, ArrayPtr values);
  /// A constant that holds none of the model's weights or inputs.
  TensorId add_synthetic(const std::string& name, ArrayPtr values);
  TensorId add_source(const std::string& name, SourceKind kind, TensorType type, Recipe recipe);

  /// Applies the op's shape rule and adds the outputs. With no `names`, they are NAME_out,
  /// NAME_out1, and so on.
  void add_layer(Layer layer, std::vector<std::string> names);
  /// For a layer that has no shape rule.
  void add_layer(Layer layer, const std::vector<std::string>& names,
                 const std::vector<OutputType>& types);
  void add_output(TensorId id);
  void assume(Assumption assumption) { model_.assumptions.push_back(std::move(assumption)); }

  /// Notes end up in bundles, so they hold no paths.
  void note(std::string sentence) { model_.notes.push_back(std::move(sentence)); }

  Model finish();

 private:
  TensorId add_tensor(const std::string& name, TensorType type);
  void drop_unread_files();

  const ModelOptions& options_;
  const OpCatalog& ops_;
  ArrayFiles files_;
  std::map<ArrayPtr, std::filesystem::path> source_files_;
  Model model_;
  std::map<std::string, TensorId> tensors_;
  std::set<std::string> layer_names_;
  std::set<TensorId> outputs_;
};

/// Throws unless the values that a file gives for `name` have the shape that the model declares.
void require_shape(const Array& array, const Shape& shape, const std::string& name);

}  // namespace firstdiff
