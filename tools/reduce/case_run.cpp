#include "tools/reduce/case_run.h"

#include <algorithm>

#include "capture/run/back_to_back.h"
#include "capture/run/host_values.h"
#include "capture/run/precision.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/dimensions.h"
#include "tools/reduce/replacements.h"
#include "tools/reduce/saved_results.h"
#include "tools/reduce/shrunk_layer.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestKeptOutputs = 8 << 20;

std::vector<ShrinkRange> shrink_ranges_of(const Graph& graph, std::optional<Place> failure) {
  std::vector<ShrinkRange> shrink_ranges;
  for (const Dimension& dimension : dimensions_of(graph))
    shrink_ranges.push_back(shrink_range_of(graph, dimension, failure));
  return shrink_ranges;
}

/// Saved results are recomputed only for a separate layer, so elsewhere their inputs must stay.
bool may_replace_values(const Model& model, const Case& wanted) {
  const std::vector<Layer>& layers = model.graph.layers;
  return wanted.separate || std::ranges::all_of(layers, [](const Layer& layer) {
           return saved_results(layer).empty();
         });
}

void require_valid(const Graph& graph) {
  try {
    validate(graph);
    check_layers(graph);
  } catch (const Error& error) {
    throw Unsupported(error.what());
  }
}

}  // namespace

CaseRun::CaseRun(const Bundle& bundle, const Case& wanted, const ReplayOptions& options)
    : options_(options.run) {
  const Slice slice = slice_of(bundle, wanted.layers);
  whole_size_ = slice.graph;
  result_.layers = slice.layers;
  model_ = model_of(bundle, slice);
  if (wanted.separate) model_ = shrunk_layer(model_, wanted.spans);
  require_valid(model_.graph);
  if (wanted.spans.empty() && wanted.replacements.empty()) {
    if (wanted.separate) result_.shrink_ranges = shrink_ranges_of(whole_size_, {});
    if (may_replace_values(model_, wanted)) result_.replacements = propose_replacements(model_);
  } else {
    apply_replacements(model_, wanted.replacements);
    if (wanted.separate) recompute_saved_results(model_);
  }
  Graph& graph = model_.graph;
  if (options.settings == Settings::kDefaults) graph = with_library_defaults(std::move(graph));
  if (options.precision) model_ = with_precision(std::move(model_), *options.precision);
  int64_t bytes = 0;
  for (const TensorId id : graph.outputs) bytes += byte_count(graph.tensor(id).type);
  if (bytes > kLargestKeptOutputs) graph.outputs.clear();
}

CaseResult CaseRun::run(Backend& backend, Progress& progress) {
  const Graph& graph = model_.graph;
  const int64_t last = std::ssize(graph.layers) - 1;
  Transfer transfer(backend.device());
  std::vector<LayerRecord> records;
  GraphMemory memory(graph, backend.device(), model_sources(model_, transfer));
  for (int64_t index = 0; index <= last; ++index) {
    LayerRun layer(memory, index, progress);
    layer.run(backend, options_.tuning);
    if (index == last || options_.no_sync) layer.judge();
    if (index == last) layer.examine(backend, options_);
    records.push_back(layer.record());
  }
  Finding& finding = (result_.record = records.back()).finding;
  if (options_.no_sync) {
    Notes notes;
    const auto races = find_races(graph, backend, model_sources(model_, transfer), records,
                                  options_, progress, notes);
    if (races.contains(last)) finding = races.at(last);
  }
  finding.evidence.clear();
  if (!result_.shrink_ranges.empty() && !finding.first_failures.empty())
    result_.shrink_ranges = shrink_ranges_of(whole_size_, finding.first_failures.front().place);
  return result_;
}

}  // namespace firstdiff
