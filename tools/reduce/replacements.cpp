#include "tools/reduce/replacements.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "formats/core/element.h"
#include "tools/reduce/saved_results.h"

namespace firstdiff {
namespace {

/// A few runs of elements from all over the array.
std::vector<double> some_values(const Array& array) {
  constexpr int64_t kRuns = 16;
  constexpr int64_t kRunLength = 4096;
  const int64_t count = element_count(array.type().shape);
  if (count <= kRuns * kRunLength) return read_values(array);
  const DType dtype = array.type().dtype;
  const int64_t bytes = kRunLength * size_of(dtype);
  std::vector<std::byte> runs(static_cast<size_t>(kRuns * bytes));
  for (int64_t run = 0; run < kRuns; ++run)
    array.read(count / kRuns * run * size_of(dtype), std::span(runs).subspan(run * bytes, bytes));
  return read_values(*array_from_bytes({dtype, {kRuns * kRunLength}}, std::move(runs)));
}

double two_digits(double value) { return std::strtod(text("{:.1e}", value).c_str(), nullptr); }

/// A single label or token gets no recipe, because the recipe would reveal its value.
std::optional<Recipe> imitation_of_integers(double least, double most, size_t count,
                                            uint64_t seed) {
  // Indices below 0 may be markers, with nothing valid in between.
  if (least < 0 || count == 1) return std::nullopt;
  if (least == most)
    return most <= 1 ? std::optional(Recipe{Distribution::kConstant, most}) : std::nullopt;
  double unit = 1;
  while (most / unit >= 100) unit *= 10;
  return Recipe{Distribution::kIntegers, std::min(least, 1.0), std::floor(most / unit) * unit + 1,
                seed};
}

std::optional<Recipe> imitation_of(const Array& array, uint64_t seed) {
  const std::vector<double> values = some_values(array);
  if (values.empty()) return std::nullopt;
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  if (!is_float(array.type().dtype))
    return imitation_of_integers(*least, *most, values.size(), seed);
  if (!std::ranges::all_of(values, [](double x) { return is_finite(x); }))
    return std::nullopt;  // Masks have infinities.
  if (*least == *most) return Recipe{Distribution::kConstant, two_digits(*least)};
  // A variance, or the operand of a square root, must stay non-negative.
  if (*least >= 0)
    return Recipe{Distribution::kUniform, two_digits(*least), two_digits(*most), seed};
  double mean = 0;
  double variance = 0;
  const auto count = static_cast<double>(values.size());
  for (const double value : values) mean += value / count;
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  // The imitation of a mask that holds the lowest finite number would overflow.
  const double reach = magnitude(mean) + 8 * std::sqrt(variance);
  if (!is_finite(decode(array.type().dtype, encode(array.type().dtype, reach))))
    return std::nullopt;
  return Recipe{Distribution::kNormal, two_digits(mean), two_digits(std::sqrt(variance)), seed};
}

/// Repeated indices make a correct scatter race, which would be mistaken for the fault. What an
/// opaque operator requires of its integers is not known.
bool takes_any_integers(const Layer& layer) {
  return layer.op != kOpaque && !layer.op.starts_with("scatter");
}

}  // namespace

std::vector<Replacement> propose_replacements(const Model& model) {
  const Graph& graph = model.graph;
  std::set<StorageId> saved;
  for (const Layer& layer : graph.layers) {
    for (const TensorId id : saved_results(layer)) saved.insert(graph.tensor(id).storage);
  }
  const bool integers_too = std::ranges::all_of(graph.layers, takes_any_integers);
  std::vector<Replacement> replacements;
  for (const Source& source : graph.sources) {
    const Tensor& tensor = graph.tensor(source.tensor);
    if (saved.contains(tensor.storage) || !(integers_too || is_float(tensor.type.dtype))) continue;
    const auto seed = static_cast<uint64_t>(source.tensor) + 1;
    std::optional<Recipe> recipe = source.recipe;
    if (recipe && recipe->distribution == Distribution::kConstant) continue;
    if (recipe) {
      recipe->seed += seed;
    } else {
      recipe = imitation_of(*model.values.at(source.tensor), seed);
    }
    if (recipe) replacements.push_back({source.tensor, *recipe});
  }
  return replacements;
}

void apply_replacements(Model& model, const std::vector<Replacement>& replacements) {
  for (Source& source : model.graph.sources) {
    for (const Replacement& replacement : replacements) {
      if (replacement.source != source.tensor) continue;
      source = {source.tensor, source.kind, replacement.recipe};
      model.values.erase(source.tensor);
    }
  }
}

}  // namespace firstdiff
