// The one representation of a model: layers of firstdiff's own ops, in the order that they run.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_text.h"
#include "formats/core/attributes.h"
#include "formats/core/recipe.h"
#include "formats/core/tensor.h"

namespace firstdiff {

/// The op of a layer that has no translation. It is recorded and compared, but not judged.
constexpr const char* kOpaque = "opaque";

enum class Role {
  kValue,
  kIndex,      ///< Positions of values; ties may be broken either way.
  kUndefined,  ///< Scratch or uninitialised memory: neither stored nor compared.
};
constexpr auto enum_names(Role /*tag*/) { return std::array{"value", "index", "undefined"}; }

enum class SourceKind { kInput, kWeight };
constexpr auto enum_names(SourceKind /*tag*/) { return std::array{"input", "weight"}; }

enum class Precision { kFp32, kTf32, kFp16, kBf16 };
constexpr auto enum_names(Precision /*tag*/) { return std::array{"fp32", "tf32", "fp16", "bf16"}; }

/// An error of absolute + relative * |float64 result|.
struct Tolerance {
  double relative = 0;
  double absolute = 0;

  bool operator==(const Tolerance&) const = default;
};

/// What a layer may do beyond computing in its dtypes with float32 or float64 sums.
struct Permissions {
  bool tf32 = false;               ///< Products may round float32 operands to TF32.
  bool reduced_reduction = false;  ///< 16-bit products may add partial sums in 16 bits.
  bool bf16 = false;               ///< Products may round float32 operands to bfloat16.
  bool fp16_accumulation = false;  ///< Float16 products may keep their whole sums in float16.
  bool flush_denormal = false;     ///< Subnormal operands and results may count as zero.
  /// Overrides the referee's bounds for one command. It is never stored in a bundle, and nor is a
  /// finding that was made with it.
  std::optional<Tolerance> tolerance;

  bool operator==(const Permissions&) const = default;
};

struct Output {
  TensorId tensor = kNoTensor;
  Role role = Role::kValue;

  bool operator==(const Output&) const = default;
};

/// What PyTorch needs to run a layer again. firstdiff's op sees only the layer's first `own_inputs`
/// inputs and `own_outputs` outputs. The remaining inputs are the tensors of the PyTorch call. If
/// the layer was translated to an op, its remaining outputs are undefined.
struct FrameworkCall {
  SharedText arguments;  ///< JSON (call.py in python/). Empty if it is not to be called.
  int64_t own_inputs = 0;
  int64_t own_outputs = 0;
  std::vector<int64_t> results;  ///< For each output, its position among the call's results.
  std::vector<int64_t> padded;   ///< The outputs that are only the front of their result.
  bool random = false;
  bool on_gpu = false;

  bool operator==(const FrameworkCall&) const = default;
};

/// Where in the user's program an operator was called.
struct Origin {
  std::optional<int64_t> step;  ///< Counts the calls of the model from 0.
  SharedText module;
  SharedText source;  ///< "train.py:40". For a gradient it is the line of the forward pass.
  SharedText node;    ///< For a gradient, autograd's node: "SqrtBackward0".
  /// A gradient scaler is at work, which provokes overflows and throws their steps away.
  bool loss_scaled = false;

  bool operator==(const Origin&) const = default;
};

struct Layer {
  std::string name;
  std::string op;
  std::string call;  ///< Its operator in the source framework, such as "onnx::Gemm".
  Attributes attributes;
  std::vector<TensorId> inputs;
  /// An output that is a later version of an input's storage overwrites that input.
  std::vector<Output> outputs;
  Permissions permissions;
  std::optional<FrameworkCall> framework;
  std::optional<Origin> origin;

  bool operator==(const Layer&) const = default;
};

/// Whether a replay takes the layer's outputs from the bundle, since they are random.
inline bool is_reused(const Layer& layer) {
  return layer.op == kOpaque && layer.framework && layer.framework->random;
}

/// A tensor whose values come from outside the graph: from its recipe, or else from stored data.
/// It may be a later version of a storage, for memory that changed between two layers.
struct Source {
  TensorId tensor = kNoTensor;
  SourceKind kind = SourceKind::kInput;
  std::optional<Recipe> recipe;
  bool synthetic = false;  ///< Its stored values were computed from generated ones alone.
  bool left_out = false;   ///< The bundle has only its digests; --weights supplies the values.

  bool operator==(const Source&) const = default;
};

struct Graph {
  std::string name;
  std::vector<Storage> storages;
  std::vector<Tensor> tensors;
  std::vector<Source> sources;
  std::vector<Layer> layers;
  std::vector<TensorId> outputs;  ///< The model's results; each is a source or a layer's output.

  bool operator==(const Graph&) const = default;

  [[nodiscard]] const Tensor& tensor(TensorId id) const {
    return tensors.at(static_cast<size_t>(id));
  }
  [[nodiscard]] const Storage& storage(StorageId id) const {
    return storages.at(static_cast<size_t>(id));
  }
  [[nodiscard]] std::optional<TensorId> find(const std::string& tensor_name) const;

  /// Adds a contiguous tensor in a storage of its own.
  TensorId add_tensor(std::string tensor_name, TensorType type);
};

bool has_framework_calls(const Graph& graph);

/// The bytes [first, end) of its storage that a view spans.
inline std::pair<int64_t, int64_t> byte_range(const Tensor& view) {
  const int64_t size = size_of(view.type.dtype);
  return {view.offset * size, (view.offset + extent(view.type.shape, view.strides)) * size};
}

/// Throws unless every id is in range, every view is aligned and lies inside its storage, and the
/// writes of each storage come in version order with every read seeing the latest. It knows
/// nothing of ops: check_layers() of kernels/shapes/catalog.h applies their shape rules.
void validate(const Graph& graph);

/// The checks of validate() that concern one tensor, and those that concern one layer.
void validate_view(const Graph& graph, const Tensor& tensor);
void validate_operands(const Layer& layer);

}  // namespace firstdiff
