#include "compare/align/margin.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/core/element.h"

namespace firstdiff::align {
namespace {

bool is_comparison(const Layer& layer) {
  return std::set<std::string_view>{"equal",      "not_equal", "less",
                                    "less_equal", "greater",   "greater_equal"}
      .contains(layer.op);
}

bool is_sample(const Layer& layer) { return layer.call.starts_with("aten::multinomial"); }

bool picks_places(const Layer& layer) {
  return layer.op == "arg_max" || layer.op == "arg_min" || layer.op == "top_k" || is_sample(layer);
}

/// An operand as lines along the axis from which the layer picks, and its picks from each line.
struct Lines {
  int64_t length = 1;
  int64_t inner = 1;  ///< The elements between two neighbours of a line.
  int64_t picks = 1;

  Lines(const Run& run, int64_t index, int64_t chosen) {
    const Shape& shape = run.tensor(run.operands(index).front()).type.shape;
    if (shape.empty() || element_count(shape) == 0) return;
    const Attributes& attributes = run.layer(index).attributes;
    const auto given = attributes.find("axis");
    const int64_t* named =
        given == attributes.end() ? nullptr : std::get_if<int64_t>(&given->second);
    const int64_t axis = ((named == nullptr ? -1 : *named) + std::ssize(shape)) % std::ssize(shape);
    length = shape.at(axis);
    inner = contiguous_strides(shape).at(axis);
    picks = std::max<int64_t>(1, chosen / (element_count(shape) / length));
  }

  /// Among `width` per line, the position of the k-th in the line of the pick at `position`.
  [[nodiscard]] int64_t place(int64_t position, int64_t k, int64_t width) const {
    return (position / (inner * picks) * width + k) * inner + position % inner;
  }
};

/// A top-k that only lists the same picks in another order has changed less than one that has
/// swapped a pick. So the first swap is preferred, with the pick that came in for it.
void prefer_swap(const Lines& lines, const Both<Values>& chosen, ChangedDecision& decision) {
  constexpr int64_t kMostPicks = 256;
  if (lines.picks > kMostPicks) return;
  for (int64_t position = 0; position < chosen[kCapture].count; ++position) {
    if (chosen[kCapture].numbers[position] == chosen[kReplay].numbers[position]) continue;
    Both<std::set<double>> picked;
    for (const size_t side : kSides) {
      for (int64_t k = 0; k < lines.picks; ++k)
        picked[side].insert(chosen[side].numbers.at(lines.place(position, k, lines.picks)));
    }
    if (picked[kReplay].contains(chosen[kCapture].numbers[position])) continue;
    std::erase_if(picked[kReplay], [&](double pick) { return picked[kCapture].contains(pick); });
    if (picked[kReplay].empty()) continue;
    decision.position = position;
    decision.capture = chosen[kCapture].numbers[position];
    decision.replay = *picked[kReplay].begin();
    return;
  }
}

/// The position in an operand that broadcasting gives to an element of the result.
int64_t broadcast_position(const Shape& result, int64_t position, const Shape& operand) {
  const Shape index = coordinate(position, result);
  const Shape steps = contiguous_strides(operand);
  int64_t found = 0;
  for (size_t i = 1; i <= std::min(operand.size(), index.size()); ++i)
    found += index[index.size() - i] % operand[operand.size() - i] * steps[operand.size() - i];
  return found;
}

/// The two numbers between which one side has decided. For a rounding, both are its operand.
std::optional<Both<double>> candidates(const Run& run, int64_t index,
                                       const ChangedDecision& decision, int64_t chosen,
                                       const std::function<std::optional<Values>(TensorId)>& read) {
  const Layer& layer = run.layer(index);
  const std::span<const TensorId> operands = run.operands(index);
  const int64_t position = decision.position.value();
  const std::optional<Values> first = read(operands.front());
  if (!first) return std::nullopt;
  if (picks_places(layer)) {
    const Lines lines(run, index, chosen);
    const auto is_place = [&](double k) { return k >= 0 && k < static_cast<double>(lines.length); };
    if (!is_place(decision.capture) || !is_place(decision.replay)) return std::nullopt;
    const auto at = [&](double k) {
      return first->numbers.at(lines.place(position, static_cast<int64_t>(k), lines.length));
    };
    return std::array{at(decision.capture), at(decision.replay)};
  }
  if (!is_comparison(layer)) {
    if (first->count != chosen) return std::nullopt;
    return std::array{first->numbers[position], first->numbers[position]};
  }
  const std::optional<Values> second = read(operands[1]);
  if (!second) return std::nullopt;
  const auto at = [&](const Values& values, TensorId id) {
    return values.numbers.at(broadcast_position(run.tensor(layer.outputs[0].tensor).type.shape,
                                                position, run.tensor(id).type.shape));
  };
  return std::array{at(*first, operands[0]), at(*second, operands[1])};
}

/// A token is picked outside the model, in a step that has looked up embeddings.
bool picks_token(const Run& run, int64_t index) {
  if (!run.module(index).empty() || !run.step(index)) return false;
  for (int64_t layer = index; layer >= 0 && run.step(layer) == run.step(index); --layer) {
    if (run.layer(layer).call.starts_with("aten::embedding")) return true;
  }
  return false;
}

DecisionKind kind_of(const Run& run, int64_t index, int64_t chosen) {
  const Layer& layer = run.layer(index);
  if (is_comparison(layer)) return DecisionKind::kThreshold;
  if (!picks_places(layer)) return is_reused(layer) ? DecisionKind::kSample : DecisionKind::kOther;
  if (!is_sample(layer) && Lines(run, index, chosen).picks > 1) return DecisionKind::kRoute;
  if (picks_token(run, index)) return DecisionKind::kToken;
  return is_sample(layer) ? DecisionKind::kSample : DecisionKind::kChoice;
}

void set_margins(const Layer& layer, const Both<std::optional<Both<double>>>& found,
                 ChangedDecision& decision) {
  const auto& [a, b] = found;
  if (is_sample(layer)) {
    // A sample is the largest of log(p) + noise. With the same noise, two candidates can change
    // places only if they were closer than the change in the ratio of their probabilities.
    const double gap = a && b ? magnitude(std::log((*a)[0] / (*a)[1] * (*b)[1] / (*b)[0])) : kNaN;
    if (is_finite(gap)) decision.margin = gap;
    decision.is_drawn = true;
  } else if (picks_places(layer) || is_comparison(layer)) {
    if (a) decision.margin = magnitude((*a)[0] - (*a)[1]);
    if (b) (a ? decision.margin_in_replay : decision.margin) = magnitude((*b)[0] - (*b)[1]);
  } else if (a && b && layer.outputs.size() == 1) {
    decision.margin = magnitude((*a)[0] - (*b)[0]);
  }
}

}  // namespace

ChangedDecision describe_decision(const Runs& runs, const Decided& decided,
                                  const ValuesOf& values_of_view) {
  const Row& layers = decided.layers;
  const Both<TensorId>& chosen = decided.chosen;
  const size_t lead = decided.side();
  const Layer& layer = runs[lead].layer(layers[lead]);
  const int64_t count = element_count(runs[lead].tensor(chosen[lead]).type.shape);
  ChangedDecision decision{.kind = kind_of(runs[lead], layers[lead], count)};
  const auto output = std::ranges::find_if(layer.outputs, [&](const Output& it) {
    return it.tensor == chosen[lead] || !is_float(runs[lead].tensor(it.tensor).type.dtype);
  });
  if (output == layer.outputs.end() ||
      element_count(runs[lead].tensor(output->tensor).type.shape) != count)
    return decision;
  decision.output = output - layer.outputs.begin();

  Both<Values> values;
  for (const size_t side : kSides)
    values[side] = values_of_view(side, chosen[side]).value_or(Values{});
  if (values[kCapture].count != count || values[kReplay].count != count) return decision;
  const auto [a, b] = std::ranges::mismatch(values[kCapture].numbers, values[kReplay].numbers);
  if (a == values[kCapture].numbers.end()) return decision;
  decision.position = a - values[kCapture].numbers.begin();
  decision.capture = *a;
  decision.replay = *b;
  if (decision.kind == DecisionKind::kRoute)
    prefer_swap(Lines(runs[lead], layers[lead], count), values, decision);

  Both<std::optional<Both<double>>> found;
  for (const size_t side : kSides) {
    if (layers[side] == kNoLayer) continue;
    found[side] = candidates(runs[side], layers[side], decision, count,
                             [&](TensorId view) { return values_of_view(side, view); });
    if (found[side])
      decision.size = std::max(magnitude((*found[side])[0]), magnitude((*found[side])[1]));
  }
  set_margins(layer, found, decision);
  return decision;
}

}  // namespace firstdiff::align
