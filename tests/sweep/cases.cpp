#include "tests/sweep/cases.h"

#include "base/enum_names.h"
#include "formats/arrays/array_files.h"
#include "kernels/core/generate.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff::sweep {

using testing::LayerSpec;

DType Case::dtype() const {
  constexpr std::array kDtypes{DType::kFloat64, DType::kFloat32, DType::kFloat32, DType::kFloat16,
                               DType::kBFloat16};
  return kDtypes.at(static_cast<size_t>(mode));
}

Tolerance Case::assert_close() const {
  constexpr std::array kDefaults{Tolerance{1e-7, 1e-7}, Tolerance{1.3e-6, 1e-5},
                                 Tolerance{1.3e-6, 1e-5}, Tolerance{1e-3, 1e-5},
                                 Tolerance{1.6e-2, 1e-5}};
  return kDefaults.at(static_cast<size_t>(mode));
}

std::string Case::description() const {
  std::vector<std::string> shapes;
  for (const auto& operand : spec.operands) shapes.push_back(shape_text(operand.shape));
  return text("{}({}) {} {}{}", spec.op, join(shapes, ", "), name_of(mode), name_of(data),
              trained ? " trained" : "");
}

std::unique_ptr<testing::LayerBench> Case::bench(Backend& backend) const {
  LayerSpec filled = spec;
  const bool product = is_convolution(spec.op) || spec.op == "matmul";
  for (size_t i = 0; i < (spec.op == "attention" ? 3U : product ? 2U : 1U); ++i) {
    Recipe& recipe = filled.operands[i].recipe;
    const double size = recipe.b;
    if (data == Data::kPositive) recipe = testing::uniform(0, size);
    if (data == Data::kConstant)
      recipe = testing::constant(size * (0.1 + random_fraction(seed, i)));
  }
  auto made = std::make_unique<testing::LayerBench>(backend, filled, dtype(), seed);
  if (data == Data::kRelu || data == Data::kSpiky) {
    made->change(made->input(0), [&](double x, int64_t position) {
      if (data == Data::kRelu) return std::max(x, 0.0);
      return random_fraction(seed, position) < 1e-4 ? x * 200 : x;
    });
  }
  if (trained) made->write(made->input(1), read_values(*trained));
  return made;
}

CaseMaker::CaseMaker(uint64_t seed, const std::filesystem::path& weights) : seed_(seed) {
  if (weights.empty()) return;
  for (const auto& [name, values] : open_arrays(weights)) {
    const size_t rank = values->type().shape.size();
    if (is_float(values->type().dtype) && (rank == 2 || rank == 4)) trained_.push_back(values);
  }
}

double CaseMaker::fraction() { return random_fraction(seed_, draws_++); }

int64_t CaseMaker::between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(fraction() * static_cast<double>(most - least + 1));
}

int64_t CaseMaker::pick(std::initializer_list<int64_t> choices) {
  return choices.begin()[between(0, std::ssize(choices) - 1)];
}

LayerSpec CaseMaker::convolution() {
  const int64_t axes = pick({1, 2, 2, 2, 2, 2, 2, 3});
  const int64_t taps = axes == 3 ? 3 : pick({1, 3, 3, 3, 3, 5, 5, 7});
  const int64_t channels = pick({1, 3, 16, 64, 64, taps > 3 || axes == 3 ? 128 : 512});
  const int64_t filters = pick({8, 16, 40});
  const int64_t groups = channels == 16 && filters == 16 ? pick({1, 4, 16}) : 1;
  const bool transposed = fraction() < 0.2;
  Shape x{between(1, 3), channels};
  Shape w = transposed ? Shape{channels, filters / groups} : Shape{filters, channels / groups};
  for (int64_t axis = 0; axis < axes; ++axis) {
    x.push_back(between(7, std::array{200, 28, 9}.at(axes - 1)));
    w.push_back(taps);
  }
  const double size =
      1 / math::sqrt(static_cast<double>(element_count(w)) / static_cast<double>(filters));
  LayerSpec spec{transposed ? "conv_transpose" : "conv",
                 {{x}, {w, testing::normal(0, size)}},
                 {{"pads", taps / 2}, {"strides", pick({1, 1, 1, 1, 2})}, {"groups", groups}}};
  if (!transposed && fraction() < 0.2) return weight_gradient(spec);
  if (fraction() < 0.5) spec.operands.push_back({{filters}, testing::normal(0, 0.1)});
  return spec;
}

LayerSpec CaseMaker::weight_gradient(LayerSpec forward) {
  Shape x = forward.operands[0].shape;
  const Shape& w = forward.operands[1].shape;
  x[0] *= x[1] <= 16 ? pick({1, 8}) : 1;
  Shape y{x[0], w[0]};
  const int64_t stride = std::get<int64_t>(forward.attributes["strides"]);
  for (size_t axis = 2; axis < x.size(); ++axis) y.push_back((x[axis] - 1) / stride + 1);
  forward.attributes["kernel"] = w.back();
  return {"conv_weight_gradient", {{y, testing::normal(0, 0.1)}, {x}}, forward.attributes};
}

LayerSpec CaseMaker::product() {
  const int64_t depth = pick({8, 27, 100, 768, 4096, 16384, 65536, 200704});
  const int64_t most = depth > 16384 ? 2 : depth > 768 ? 8 : 32;
  const int64_t rows = pick({1, between(1, 8 * most), 8 * between(1, most)});
  const int64_t columns = pick({between(1, 8 * most), 8 * between(1, most)});
  return {"matmul",
          {{{rows, depth}},
           {{depth, columns}, testing::normal(0, 1 / math::sqrt(static_cast<double>(depth)))}}};
}

LayerSpec CaseMaker::attention() {
  const int64_t heads = pick({1, 2});
  const int64_t keys = pick({1, 16, 197, 1024});
  const int64_t width = pick({8, 64});
  const Recipe recipe = testing::normal(0, static_cast<double>(pick({1, 10, 30})) / 10);
  return {"attention",
          {{{1, heads * pick({1, 2}), between(1, 24), width}, recipe},
           {{1, heads, keys, width}, recipe},
           {{1, heads, keys, 16}}},
          {{"causal", pick({0, 1})}, {"causal_offset", keys / 2}}};
}

LayerSpec CaseMaker::other() {
  const testing::OperandSpec image{{2, 8, between(8, 120), between(8, 120)}};
  switch (between(0, 5)) {
    case 0:
      return {
          "batch_norm",
          {image, {{8}}, {{8}}, {{8}, testing::normal(0, 30)}, {{8}, testing::uniform(1e-3, 4)}}};
    case 1: return {"global_avg_pool", {image}};
    case 2:
      return {pick({0, 1}) == 0 ? "avg_pool" : "max_pool",
              {image},
              {{"kernel", pick({2, 3, 7})}, {"strides", pick({1, 2})}, {"pads", pick({0, 1})}}};
    default:
      return {pick({0, 0, 1}) == 0 ? "softmax" : "log_softmax",
              {{{6, pick({2, 10, 197, 1000, 50257})},
                testing::normal(0, static_cast<double>(pick({1, 4, 20})))}}};
  }
}

LayerSpec CaseMaker::around(const Array& weights) {
  const Shape& w = weights.type().shape;
  if (w.size() == 2) return {"matmul", {{{16, w[1]}}, {w}}, {{"transpose_b", int64_t{1}}}};
  return {"conv", {{{2, w[1], 14, 14}}, {w}}, {{"pads", w[2] / 2}}};
}

Case CaseMaker::next() {
  Case made{.mode = static_cast<Mode>(pick({0, 1, 1, 1, 2, 2, 3, 3, 4, 4})),
            .data = static_cast<Data>(between(0, 4)),
            .seed = seed_ * 1000000 + draws_};
  const double kind = fraction();
  if (kind < 0.1 && !trained_.empty()) {
    made.trained = trained_[between(0, std::ssize(trained_) - 1)];
    made.spec = around(*made.trained);
  } else if (kind < 0.5) {
    made.spec = convolution();
  } else {
    made.spec = kind < 0.73 ? product() : kind < 0.8 ? attention() : other();
  }
  made.spec.permissions = {.tf32 = made.mode == Mode::kTf32,
                           .reduced_reduction = made.spec.op == "matmul" && fraction() < 0.3};
  // cuDNN adds up a depthwise float16 weight gradient in float16, which is `precision` otherwise.
  if (made.spec.op == "conv_weight_gradient" && made.mode == Mode::kFp16)
    made.spec.permissions.reduced_reduction =
        std::get<int64_t>(made.spec.attributes["groups"]) == 16;
  return made;
}

}  // namespace firstdiff::sweep
