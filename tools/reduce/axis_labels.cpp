#include "tools/reduce/axis_labels.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/operands.h"

namespace firstdiff {
namespace {

class AxisLabeller {
 public:
  explicit AxisLabeller(const Graph& graph)
      : graph_(graph), layer_(graph.layers.at(0)), inputs_(own_inputs(layer_)) {}

  std::vector<Dimension> run() {
    const std::string& op = layer_.op;
    const bool backward = op.ends_with("_backward");
    if (op == "conv" || op == "conv_transpose") {
      convolution(0, 1, 2, kNone, op == "conv_transpose");
    } else if (op == "conv_backward") {
      convolution(1, 2, kNone, 0, integer_attribute(layer_, "transposed", 0) != 0);
    } else if (op == "matmul" || op == "gemm") {
      product();
    } else if (op.starts_with("attention")) {
      backward ? attention({1, 2, 3, 6, 0, 4, 5}) : attention({0, 1, 2, 3, kNone, kNone, kNone});
    } else if (op.find("_pool") != std::string::npos) {
      backward ? pooling(1, 0, 2) : pooling(0, kNone, kNone);
    } else if (op.starts_with("batch_norm") || op.starts_with("instance_norm") ||
               op.starts_with("group_norm")) {
      channel_norm(backward ? 1 : 0);
    } else {
      broadcast_axes();
    }
    return std::move(dimensions_);
  }

 private:
  static constexpr size_t kNone = 1 << 30;

  /// An axis of the input at `position`; a negative one counts from the end.
  struct Pick {
    size_t position;
    int64_t axis;
    int64_t step = 1;
  };

  struct AttentionOperands {
    size_t q, k, v, mask, dy, y, logsumexp;
  };

  [[nodiscard]] const Tensor* input(size_t position) const {
    const bool present = position < inputs_.size() && inputs_[position] != kNoTensor;
    return present ? &graph_.tensor(inputs_[position]) : nullptr;
  }
  [[nodiscard]] int64_t rank(size_t position) const {
    return input(position) == nullptr ? 0 : std::ssize(input(position)->type.shape);
  }
  /// Returns 1 for an axis that does not exist.
  [[nodiscard]] int64_t size(size_t position, int64_t axis) const {
    if (axis < 0) axis += rank(position);
    return axis >= 0 && axis < rank(position) ? input(position)->type.shape[axis] : 1;
  }

  /// Absent and broadcast axes are left out.
  Dimension& add(std::string name, const std::vector<Pick>& picks) {
    Dimension& dimension = dimensions_.emplace_back(Dimension{std::move(name)});
    for (const auto& [position, axis, step] : picks) {
      if (size(position, axis) > 1)
        dimension.axes.push_back({inputs_[position], axis + (axis < 0 ? rank(position) : 0), step});
    }
    return dimension;
  }

  [[nodiscard]] std::string spatial_name(size_t image, int64_t axis) const {
    constexpr std::array kFromTheEnd{"width", "height", "depth"};
    const int64_t after = rank(image) - 1 - axis;
    if (rank(image) == 3) return "length";
    return after < 3 ? kFromTheEnd.at(after) : text("axis {}", axis);
  }

  void convolution(size_t x, size_t w, size_t bias, size_t dy, bool transposed) {
    add("batch", {{x, 0}, {dy, 0}});
    const int64_t groups = integer_attribute(layer_, "groups", 1);
    if (groups == 1) {
      add("input channels", {{x, 1}, {w, transposed ? 0 : 1}});
      add("output channels", {{w, transposed ? 1 : 0}, {bias, 0}, {dy, 1}});
    } else {
      std::vector<Pick> picks{{x, 1}, {w, 0}, {bias, 0}, {dy, 1}};
      for (Pick& pick : picks) pick.step = size(pick.position, pick.axis) / groups;
      add("input channels", picks).drops_groups = true;
    }
    for (int64_t axis = 2; axis < rank(x); ++axis) {
      const int64_t stride = integer_attribute(layer_, "strides", 1, axis - 2);
      add_window_axis(x, axis, transposed ? 1 : stride, {{dy, axis, transposed ? stride : 1}});
    }
  }

  /// Adds a spatial axis. If only one window is left along it, the image cannot shrink there.
  void add_window_axis(size_t image, int64_t axis, int64_t step, std::vector<Pick> windows) {
    if (input(windows.front().position) != nullptr && size(windows.front().position, axis) == 1)
      return;
    windows.insert(windows.begin(), {image, axis, step});
    add(spatial_name(image, axis), windows);
  }

  void pooling(size_t x, size_t dy, size_t indices) {
    add("batch", {{x, 0}, {dy, 0}, {indices, 0}});
    add("channels", {{x, 1}, {dy, 1}, {indices, 1}});
    for (int64_t axis = 2; axis < rank(x); ++axis) {
      if (layer_.op.starts_with("adaptive")) {
        add(spatial_name(x, axis), {{x, axis}});
      } else {
        add_window_axis(x, axis, integer_attribute(layer_, "strides", 1, axis - 2),
                        {{dy, axis}, {indices, axis}});
      }
    }
  }

  void product() {
    for (int64_t axis = -std::max(rank(0), rank(1)); axis < -2; ++axis)
      add(axis == -3 ? "batch" : text("batch axis {}", axis), {{0, axis}, {1, axis}, {2, axis}});
    const int64_t rows = integer_attribute(layer_, "transpose_a", 0) != 0 ? -1 : -2;
    const int64_t columns = integer_attribute(layer_, "transpose_b", 0) != 0 ? -2 : -1;
    if (rank(0) > 1) add("rows", {{0, rows}, {2, rank(1) > 1 ? -2 : -1}});
    if (rank(1) > 1) add("columns", {{1, columns}, {2, -1}});
    add("inner size", {{0, rank(0) > 1 ? -3 - rows : -1}, {1, rank(1) > 1 ? -3 - columns : -1}});
  }

  void attention(const AttentionOperands& operands) {
    const auto [q, k, v, mask, dy, y, logsumexp] = operands;
    add("batch", {{q, 0}, {k, 0}, {v, 0}, {mask, -4}, {dy, 0}, {y, 0}, {logsumexp, 0}});
    if (rank(q) == 4) {
      const int64_t shared = std::max<int64_t>(size(q, 1) / std::max<int64_t>(size(k, 1), 1), 1);
      std::vector<Pick> heads{{q, 1}, {mask, -3}, {dy, 1}, {y, 1}, {logsumexp, 1}};
      for (Pick& pick : heads) pick.step = shared;
      heads.insert(heads.end(), {{k, 1}, {v, 1}});
      add("heads", heads);
    }
    std::vector<Pick> queries{{q, -2}, {mask, -2}, {dy, -2}, {y, -2}, {logsumexp, -1}};
    std::vector<Pick> keys{{k, -2}, {v, -2}, {mask, -1}};
    // That kernel reads its logsumexp in whole blocks.
    const bool in_blocks = layer_.call.find("efficient_attention_backward") != std::string::npos;
    for (auto* picks : {&queries, &keys}) {
      for (Pick& pick : *picks) pick.step = in_blocks ? 32 : 1;
    }
    if (size(q, -2) == size(k, -2) || integer_attribute(layer_, "causal", 0) != 0) {
      queries.insert(queries.end(), keys.begin(), keys.end());
      add("length", queries);
    } else {
      add("queries", queries);
      add("keys", keys);
    }
    // Fused kernels take multiples of 8.
    if (rank(q) == 4) add("head size", {{q, 3, 8}, {k, 3, 8}, {v, 3, 8}, {dy, 3, 8}, {y, 3, 8}});
  }

  /// The inputs up to `x` are images. The others have one value per channel, or per item and group.
  void channel_norm(size_t x) {
    std::vector<Pick> batch{{x, 0}, {0, 0}};
    std::vector<Pick> channels{{x, 1}, {0, 1}};
    for (size_t other = x + 1; other < inputs_.size(); ++other) {
      if (rank(other) > 1) batch.push_back({other, 0});
      channels.push_back({other, rank(other) > 1 ? 1 : 0});
    }
    add("batch", batch);
    if (!layer_.op.starts_with("group_norm")) add("channels", channels);
    for (int64_t axis = 2; axis < rank(x); ++axis)
      add(spatial_name(x, axis), {{x, axis}, {0, axis}});
  }

  /// A tensor that is indexed must keep its size, so only the indices may shrink.
  void broadcast_axes() {
    const auto is_index = [&](size_t position) {
      return input(position) != nullptr && !is_float(input(position)->type.dtype) &&
             input(position)->type.dtype != DType::kBool;
    };
    bool indexed = false;
    for (const char* start :
         {"gather", "scatter", "index", "nll_loss", "cross_entropy", "rotary", kOpaque}) {
      for (size_t position = 0; position < inputs_.size(); ++position)
        indexed |= layer_.op.starts_with(start) && is_index(position);
    }
    std::vector<size_t> free;
    int64_t most = 0;
    for (size_t position = 0; position < inputs_.size(); ++position) {
      if (indexed && (position == 0 || !is_index(position) || !is_known_op(layer_.op))) continue;
      free.push_back(position);
      most = std::max(most, rank(position));
    }
    for (int64_t axis = 0; axis < most; ++axis) {
      std::vector<Pick> picks;
      picks.reserve(free.size());
      for (const size_t position : free) picks.push_back({position, axis - most});
      add(axis == 0 && most > 1 ? "batch" : text("axis {}", axis), picks);
    }
  }

  const Graph& graph_;
  const Layer& layer_;
  std::vector<TensorId> inputs_;
  std::vector<Dimension> dimensions_;
};

}  // namespace

std::vector<Dimension> label_axes(const Graph& graph) { return AxisLabeller(graph).run(); }

}  // namespace firstdiff
