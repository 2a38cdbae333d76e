#include "compare/replay/replayed_decisions.h"

#include <algorithm>

#include "compare/align/held_values.h"
#include "compare/align/margin.h"

namespace firstdiff {
namespace {

std::optional<align::Values> replayed_values(const LayerRun& layer, TensorId id) {
  const auto all_of = [](const Array& array) {
    return align::Values{read_values(array), element_count(array.type().shape)};
  };
  const auto result = std::ranges::find(layer.results(), id, &LayerRun::Result::tensor);
  if (result != layer.results().end()) return all_of(*result->values);
  const std::vector<TensorId>& inputs = layer.layer().inputs;
  const auto input = std::ranges::find(inputs, id);
  if (input == inputs.end() || !layer.inputs_known()) return std::nullopt;
  return all_of(Packed(layer.device(), layer.preserved().inputs.at(input - inputs.begin())));
}

bool is_discrete(const align::Run& run, TensorId id) {
  return id != kNoTensor && !is_float(run.tensor(id).type.dtype);
}

}  // namespace

bool ReplayedDecisions::may_find(const Layer& layer) const {
  const Graph& graph = bundle_.recording().graph;
  const auto has_floats = [&](TensorId id) {
    return id != kNoTensor && is_float(graph.tensor(id).type.dtype);
  };
  return !first_ && layer.op != "max_pool" && std::ranges::any_of(layer.inputs, has_floats) &&
         !std::ranges::all_of(layer.outputs, has_floats, &Output::tensor);
}

// A decision matters if integers carry it to a final output or into the next step, or if it is a
// route. A mask that only floats depend on, such as a ReLU's, moves them no more than rounding
// does.
void ReplayedDecisions::find_reaches() {
  const align::Run& run =
      runs_.emplace(align::Runs{align::Run(bundle_), align::Run(bundle_)}).front();
  reaches_.resize(run.graph().tensors.size());
  for (const TensorId id : run.graph().outputs) {
    if (is_discrete(run, id)) reaches_[id] = Reach::kResult;
  }
  for (int64_t layer = run.size(); layer-- > 0;) pass_reach_back(run, layer);
}

void ReplayedDecisions::pass_reach_back(const align::Run& run, int64_t layer) {
  Reach reach = Reach::kNothing;
  for (const TensorId id : run.results(layer)) reach = std::max(reach, reaches_[id]);
  for (const TensorId id : run.operands(layer)) {
    const TensorId write = is_discrete(run, id) ? run.last_write(id) : kNoTensor;
    const int64_t writer = write == kNoTensor ? align::kNoLayer : run.writer(write);
    if (writer == align::kNoLayer) continue;
    const Reach own = run.layer(writer).op == "top_k" ? Reach::kResult : Reach::kNothing;
    reaches_[write] = run.step(layer) > run.step(writer) ? Reach::kNextStep
                                                         : std::max({reaches_[write], reach, own});
  }
}

void ReplayedDecisions::take(int64_t index, const LayerRun& layer,
                             const std::vector<OutputPair>& pairs) {
  if (!may_find(layer.layer())) return;
  for (const OutputPair& pair : pairs) {
    if (is_float(pair.capture.type.dtype) || pair.same_bits()) continue;
    if (!runs_) find_reaches();
    const align::Runs& runs = runs_.value();
    const TensorId write = layer.layer().outputs[pair.output].tensor;
    if (reaches_[write] == Reach::kNothing || !runs.front().is_decision(write)) continue;
    ChangedDecision decision = align::describe_decision(
        runs, {{index, index}, {write, write}}, [&](size_t side, TensorId view) {
          if (side == align::kReplay) return replayed_values(layer, view);
          const std::optional<align::Values> stored = align::stored_values(runs.front(), view);
          return stored && stored->is_sample() ? std::nullopt : stored;
        });
    decision.layer = index;
    decision.parts_the_runs = reaches_[write] == Reach::kNextStep;
    first_ = decision;
    return;
  }
}

std::optional<ChangedDecision> ReplayedDecisions::first(const Report& report) const {
  std::optional<ChangedDecision> decision = first_;
  if (!decision) return std::nullopt;
  const LayerReport* fault = first_divergence(report);
  decision->within_rounding = fault == nullptr || fault - report.layers.data() > decision->layer;
  return decision;
}

}  // namespace firstdiff
