// Random operators. No runtime's generator can be repeated on another, so the draws are a source of
// the graph: the recording's if there is one, and otherwise our own. The layer is the op `drawn`,
// which copies them and tests their range and moments.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/enum_names.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

DType drawn_dtype(const Translation& node, DType fallback) {
  const std::optional<int64_t> code = find_attribute<int64_t>(node.node(), "dtype");
  if (!code) return fallback;
  const std::optional<DType> dtype = onnx_dtype(*code);
  if (!dtype) node.give_up("with " + onnx_dtype_text(*code));
  return *dtype;
}

/// The operators whose names end in Like take the shape and the default dtype from their operand.
TensorType drawn_reals_type(Translation& node) {
  node.ignore(0);
  const TensorType like = node.node().type.ends_with("Like")
                              ? node.type(0)
                              : TensorType{DType::kFloat32, node.required<Shape>("shape")};
  const DType dtype = drawn_dtype(node, like.dtype);
  if (!is_float(dtype)) node.reject(text("cannot draw numbers of dtype {}", name_of(dtype)));
  if (std::ranges::any_of(like.shape, [](int64_t size) { return size < 0; }))
    node.reject(text("has the shape {}", index_text(like.shape)));
  return {dtype, like.shape};
}

double mean_of_list(const std::vector<double>& values) {
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  return values.empty() ? 0 : total / static_cast<double>(values.size());
}

Attributes whole_draws(double most, double mean) {
  return {{"whole", int64_t{1}}, {"min", 0.0}, {"max", most}, {"mean", mean}};
}

void use_whole_draws(Translation& node, const TensorType& type, const std::vector<double>& draws,
                     double most, double mean) {
  node.use_operands({node.add_draws(node.output_name(0), array_from_values(type, draws))});
  for (const auto& [name, value] : whole_draws(most, mean)) node.set(name, value);
}

/// The running sums of one row's probabilities, which end with 1.
std::vector<double> cumulative_probabilities(std::span<const double> logits) {
  const double peak = std::ranges::max(logits);
  std::vector<double> sums;
  double total = 0;
  for (const double logit : logits) sums.push_back(total += std::exp(logit - peak));
  for (double& sum : sums) sum /= total;
  return sums;
}

}  // namespace

void random_normal(Translation& node) {
  const double mean = node.attribute("mean", 0.0);
  const double scale = node.attribute("scale", 1.0);
  node.use_operands({node.add_draws(node.output_name(0), drawn_reals_type(node),
                                    {Distribution::kNormal, mean, std::abs(scale)})});
  node.set("mean", mean);
  node.set("deviation", std::abs(scale));
}

void random_uniform(Translation& node) {
  const double low = node.attribute("low", 0.0);
  const double high = node.attribute("high", 1.0);
  const TensorType type = drawn_reals_type(node);
  node.use_operands(
      {node.add_draws(node.output_name(0), type, {Distribution::kUniform, low, high})});
  const std::vector<double> ends =
      read_values(*array_from_values({type.dtype, {2}}, std::array{low, high}));
  node.set("min", ends[0]);
  node.set("max", ends[1]);
  node.set("mean", (low + high) / 2);
  node.set("deviation", (high - low) / std::sqrt(12.0));
}

void bernoulli(Translation& node) {
  const TensorType type{drawn_dtype(node, node.type(0).dtype), node.shape(0)};
  std::vector<double> chances = read_values(*node.values(0, "probabilities"));
  std::vector<double> draws = node.random_fractions(type.shape);
  for (size_t i = 0; i < draws.size(); ++i) {
    chances[i] = chances[i] > 0 ? std::min(chances[i], 1.0) : 0;
    draws[i] = draws[i] < chances[i] ? 1 : 0;
  }
  use_whole_draws(node, type, draws, 1, mean_of_list(chances));
}

void multinomial(Translation& node) {
  const Shape shape = node.shape(0);
  const int64_t samples = node.integer("sample_size", 1);
  if (shape.size() != 2 || shape[1] == 0 || samples < 0 || samples > kMostImportElements)
    node.reject(text("cannot take {} samples from logits of {}", samples, shape_text(shape)));
  const TensorType type{drawn_dtype(node, DType::kInt32), {shape[0], samples}};
  const std::vector<double> logits = read_values(*node.values(0, "logits"));
  std::vector<double> draws = node.random_fractions(type.shape);
  std::vector<double> means;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const std::vector<double> sums =
        cumulative_probabilities(std::span(logits).subspan(row * shape[1], shape[1]));
    if (std::isnan(sums.back())) node.give_up("of logits that give no probabilities");
    means.push_back(static_cast<double>(shape[1]) - std::accumulate(sums.begin(), sums.end(), 0.0));
    for (double& draw : std::span(draws).subspan(row * samples, samples))
      draw = static_cast<double>(std::ranges::upper_bound(sums, draw) - sums.begin());
  }
  use_whole_draws(node, type, draws, static_cast<double>(shape[1] - 1), mean_of_list(means));
}

void training_dropout(Translation& node, double ratio) {
  if (!(ratio > 0 && ratio < 1)) node.reject(text("has the ratio {}", ratio));
  const TensorType type{DType::kBool, node.shape(0)};
  std::vector<double> kept = node.random_fractions(type.shape);
  for (double& draw : kept) draw = draw >= ratio ? 1 : 0;
  node.keep_outputs(2);
  const std::string name = node.output_name(1);
  const TensorId draws = node.add_draws(name, array_from_values(type, kept));
  const TensorId mask = node.add_step("mask", "drawn", {draws}, whole_draws(1, 1 - ratio), name);
  node.set_op("multiply_add");
  node.set("alpha", 1 / (1 - ratio));
  node.use_operands({node.operand(0), mask});
  node.keep_outputs(1);
}

}  // namespace firstdiff::from_onnx
