// A model read from a file: its graph and the values of its sources.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/core/array.h"
#include "formats/core/graph.h"
#include "formats/core/note.h"
#include "formats/import/model/assumption.h"

namespace firstdiff {

struct Model {
  Graph graph;
  std::map<TensorId, ArrayPtr> values;       ///< For each source without a recipe, in its type.
  Notes notes;                               ///< What was generated, converted or assumed.
  std::vector<std::filesystem::path> files;  ///< The data files that the model names.
  std::vector<Assumption> assumptions;
};

struct ModelOptions {
  std::map<std::string, std::filesystem::path> inputs;  ///< --input NAME=FILE.npy
  std::map<std::string, Shape> shapes;                  ///< --shape NAME=16x3x224x224
  std::optional<uint64_t> seed;                         ///< --seed N
  /// The arrays of --recorded. An array with the name of an input or a weight supplies its values,
  /// as --input would.
  std::map<std::string, ArrayPtr> recorded;
  /// The values that a run gave to tensors, by name, in place of those that had been assumed.
  std::map<std::string, ArrayPtr> corrections;
};

/// One result of a shape rule.
struct OutputType {
  TensorType type;
  Role role = Role::kValue;
};

/// A shape rule's error for an op that is defined only for floats, and was given another dtype.
class NeedsFloats : public Error {
 public:
  using Error::Error;
};

/// What an importer needs to know about ops. kernels/cpu/cpu_catalog.h implements it.
class OpCatalog {
 public:
  OpCatalog() = default;
  OpCatalog(const OpCatalog&) = delete;
  OpCatalog& operator=(const OpCatalog&) = delete;
  virtual ~OpCatalog() = default;

  [[nodiscard]] virtual std::vector<std::string> names() const = 0;

  /// Applies the shape rule of a layer whose inputs are in `graph`; its `outputs` are not read.
  /// Throws an Error that names the layer if operands or attributes do not suit the op.
  [[nodiscard]] virtual std::vector<OutputType> infer(const Graph& graph,
                                                      const Layer& layer) const = 0;

  /// Computes a complete layer of `graph` on the CPU, for shape arithmetic. `inputs` has one array
  /// per input of the layer, null for kNoTensor.
  [[nodiscard]] virtual std::vector<ArrayPtr> evaluate(
      const Graph& graph, const Layer& layer, const std::vector<ArrayPtr>& inputs) const = 0;

  [[nodiscard]] virtual ArrayPtr generate(const TensorType& type, const Recipe& recipe) const = 0;
};

/// Parses "16x3x224x224" or "16,3,224,224".
Shape parse_shape(const std::string& typed);

}  // namespace firstdiff
