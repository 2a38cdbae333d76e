// One recording, indexed by what wrote each of its values.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/bundle/bundle.h"

namespace firstdiff::align {

constexpr size_t kCapture = 0;
constexpr size_t kReplay = 1;
constexpr std::array<size_t, 2> kSides{kCapture, kReplay};
constexpr int64_t kNoLayer = -1;

constexpr const char* side_name(size_t side) { return side == kCapture ? "capture" : "replay"; }

/// One thing for each side, in the order of kSides.
template <class Item>
using Both = std::array<Item, 2>;

enum class LayerKind {
  kComputation,
  kCopy,       ///< It moves values, or rounds floats to another dtype.
  kComposite,  ///< Its operators are layers too, and nothing reads its result.
};

/// A *write* is a source or a layer's output. Any other tensor is a view of writes.
class Run {
 public:
  struct Element {
    TensorId write = kNoTensor;
    int64_t position = 0;
  };

  explicit Run(const Bundle& bundle);

  [[nodiscard]] const Bundle& bundle() const { return bundle_; }
  [[nodiscard]] const Recording& recording() const { return bundle_.recording(); }
  [[nodiscard]] const Graph& graph() const { return recording().graph; }
  [[nodiscard]] int64_t size() const { return std::ssize(graph().layers); }
  [[nodiscard]] const Layer& layer(int64_t index) const { return graph().layers[index]; }
  [[nodiscard]] const Tensor& tensor(TensorId id) const { return graph().tensor(id); }

  [[nodiscard]] LayerKind kind(int64_t index) const { return kinds_[index]; }
  [[nodiscard]] std::string_view module(int64_t index) const;
  [[nodiscard]] std::optional<int64_t> step(int64_t index) const;
  [[nodiscard]] bool is_backward(int64_t index) const;
  /// Whether one of its outputs is_decision().
  [[nodiscard]] bool decides(int64_t index) const;
  /// The operands that its results depend on. Some may be kNoTensor.
  [[nodiscard]] std::span<const TensorId> operands(int64_t index) const;
  /// The outputs that have values.
  [[nodiscard]] std::vector<TensorId> results(int64_t index) const;

  [[nodiscard]] int64_t writer(TensorId write) const { return writers_[write]; }
  [[nodiscard]] const Source* source(TensorId write) const { return sources_[write]; }
  /// The weight that first lay in the view's storage, or kNoTensor.
  [[nodiscard]] TensorId weight_in(TensorId view) const;
  /// The write that made the view's version of its storage, or kNoTensor. So it is for an
  /// operand that is left out.
  [[nodiscard]] TensorId last_write(TensorId view) const;
  /// The write before this one, unless this one fills its storage; or kNoTensor.
  [[nodiscard]] TensorId write_beneath(TensorId write) const;
  /// The writes that the view may show, latest first. Empty if they are too many to follow.
  [[nodiscard]] std::vector<TensorId> writes_in(TensorId view) const;
  /// Which of `writes`, as writes_in() gives them, holds that element of the view.
  [[nodiscard]] std::optional<Element> locate(TensorId view, int64_t position,
                                              std::span<const TensorId> writes) const;

  /// Whether it is an integer, a bool or a coin toss that a layer has made from floats with data.
  [[nodiscard]] bool is_decision(TensorId write) const;

  /// Whether it depends on floats from outside, as masks and positions do not.
  [[nodiscard]] bool carries_data(TensorId view) const;

 private:
  void add_write(TensorId id);

  const Bundle& bundle_;
  std::vector<LayerKind> kinds_;
  std::vector<int64_t> writers_;
  std::vector<const Source*> sources_;
  std::vector<std::vector<TensorId>> versions_;  ///< By storage.
  std::vector<bool> carries_data_;
};

using Runs = Both<Run>;

/// Whether both are writes, with one type and equal digests.
bool have_same_bits(const Runs& runs, const Both<TensorId>& tensors);

/// Whether `module` is `outer` or lies within it. The model itself is "".
bool is_within(std::string_view module, std::string_view outer);
std::string_view parent_of(std::string_view module);
std::string_view common_module(std::string_view a, std::string_view b);

/// Whether two views have their elements in the same places of their storages.
bool have_one_layout(const Tensor& a, const Tensor& b);

}  // namespace firstdiff::align
