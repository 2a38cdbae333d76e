#include "compare/align/pairing.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <map>
#include <set>

#include "base/error.h"
#include "compare/align/sequence_diff.h"

namespace firstdiff::align {
namespace {

/// The modules in which a layer ran, and those around them.
std::unordered_set<std::string_view> modules_of(const Run& run) {
  std::unordered_set<std::string_view> modules{""};
  for (int64_t layer = 0; layer < run.size(); ++layer) {
    for (std::string_view it = run.module(layer); modules.insert(it).second;) it = parent_of(it);
  }
  return modules;
}

bool has_steps(const Run& run) {
  return std::ranges::any_of(run.graph().layers,
                             [](const Layer& layer) { return layer.origin && layer.origin->step; });
}

/// The sizes along each axis in rising order, since a weight may first be read transposed.
std::multiset<Shape> source_shapes(const Run& run, bool only_weights) {
  std::multiset<Shape> shapes;
  for (const Source& source : run.graph().sources) {
    Shape shape = run.tensor(source.tensor).type.shape;
    if (source.recipe || shape.empty() || (only_weights && source.kind != SourceKind::kWeight))
      continue;
    std::erase(shape, 1);
    std::ranges::sort(shape);
    shapes.insert(std::move(shape));
  }
  return shapes;
}

std::multiset<std::string_view> weight_names(const Run& run) {
  std::multiset<std::string_view> names;
  for (const Source& source : run.graph().sources) {
    if (source.kind == SourceKind::kWeight && !source.recipe)
      names.insert(run.tensor(source.tensor).name);
  }
  return names;
}

template <class Item>
size_t count_shared(const std::multiset<Item>& a, const std::multiset<Item>& b) {
  std::vector<Item> shared;
  std::ranges::set_intersection(a, b, std::back_inserter(shared));
  return shared.size();
}

bool has_unrecorded_work(const Run& run) {
  return std::ranges::any_of(run.recording().layers,
                             [](const LayerRecord& it) { return it.status != LayerStatus::kRan; });
}

std::string steps_text(const Run& run) {
  std::set<int64_t> steps;
  for (int64_t layer = 0; layer < run.size(); ++layer) {
    if (const std::optional<int64_t> step = run.step(layer)) steps.insert(*step);
  }
  return steps.size() == 1 ? text("step {}", *steps.begin())
                           : text("steps {} to {}", *steps.begin(), *steps.rbegin());
}

bool share_a_step(const Runs& runs) {
  std::set<int64_t> steps;
  for (int64_t layer = 0; layer < runs[kCapture].size(); ++layer)
    steps.insert(runs[kCapture].step(layer).value_or(-1));
  for (int64_t layer = 0; layer < runs[kReplay].size(); ++layer) {
    const std::optional<int64_t> step = runs[kReplay].step(layer);
    if (step && steps.contains(*step)) return true;
  }
  return false;
}

}  // namespace

std::vector<size_t> outputs_in_common(const Recording& capture, const Recording& replay,
                                      const Row& row) {
  const std::vector<Output>& first = capture.graph.layers[row[kCapture]].outputs;
  const std::vector<Output>& second = replay.graph.layers[row[kReplay]].outputs;
  std::vector<size_t> places;
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    const TensorId a = first[i].tensor;
    const TensorId b = second[i].tensor;
    if (capture.tensors[a] && replay.tensors[b] &&
        capture.graph.tensor(a).type.shape == replay.graph.tensor(b).type.shape)
      places.push_back(i);
  }
  return places;
}

Pairing::Pairing(const Runs& runs)
    : runs_(runs),
      shared_modules_(modules_of(runs[kCapture])),
      counts_steps_(std::ranges::all_of(runs, has_steps)) {
  const auto others = modules_of(runs[kReplay]);
  std::erase_if(shared_modules_, [&](std::string_view module) { return !others.contains(module); });
  const Row end{runs[kCapture].size(), runs[kReplay].size()};
  std::vector<Row> pairs = match({0, 0}, end, true);
  pairs.push_back(end);
  // Copies are many and much alike, so they are paired only between the pairs of computations.
  Row next{0, 0};
  for (const Row& pair : pairs) {
    for (const Row& copies : match(next, pair, false)) add_rows_up_to(copies, next);
    add_rows_up_to(pair, next);
  }
  rows_.pop_back();
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    for (const size_t side : kSides) {
      if (rows_[row][side] != kNoLayer) row_of_[side].push_back(row);
    }
  }
  require_related();
}

void Pairing::add_rows_up_to(Row pair, Row& next) {
  while (next[kCapture] < pair[kCapture]) rows_.push_back({next[kCapture]++, kNoLayer});
  while (next[kReplay] < pair[kReplay]) rows_.push_back({kNoLayer, next[kReplay]++});
  rows_.push_back({next[kCapture]++, next[kReplay]++});
}

std::string_view Pairing::shared_module(size_t side, int64_t layer) const {
  std::string_view module = runs_[side].module(layer);
  while (!shared_modules_.contains(module)) module = parent_of(module);
  return module;
}

uint64_t Pairing::key_of(size_t side, int64_t layer) const {
  const Run& run = runs_[side];
  const Layer& it = run.layer(layer);
  size_t key = std::hash<std::string_view>{}(shared_module(side, layer));
  boost::hash_combine(key, shared_step(run.step(layer)).value_or(-1));
  boost::hash_combine(key, run.is_backward(layer));
  boost::hash_combine(key, run.kind(layer));
  boost::hash_combine(key, it.op == kOpaque ? it.call : it.op);
  if (it.op == "matmul") boost::hash_combine(key, run.operands(layer).size());  // Has it a bias?
  boost::hash_combine(key, run.tensor(it.outputs.front().tensor).type.shape);
  return key;
}

std::vector<Row> Pairing::match(Row first, Row end, bool computations) const {
  Both<std::vector<int64_t>> layers;
  Both<std::vector<uint64_t>> keys;
  for (const size_t side : kSides) {
    for (int64_t layer = first[side]; layer < end[side]; ++layer) {
      if ((runs_[side].kind(layer) == LayerKind::kComputation) != computations) continue;
      layers[side].push_back(layer);
      keys[side].push_back(key_of(side, layer));
    }
  }
  std::vector<Row> pairs;
  for (const auto& [i, j] : match_sequences(keys[kCapture], keys[kReplay]))
    pairs.push_back({layers[kCapture][i], layers[kReplay][j]});
  return pairs;
}

std::vector<Row> Pairing::module_ends() const {
  using Pass = std::tuple<std::string_view, std::optional<int64_t>, bool>;
  std::map<Pass, Both<std::vector<int64_t>>> ends;
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    std::optional<std::string_view> next;
    for (int64_t layer = run.size(); layer-- > 0;) {
      if (run.kind(layer) == LayerKind::kComposite) continue;
      const std::string_view own = shared_module(side, layer);
      for (auto it = own; !it.empty() && !(next && is_within(*next, it)); it = parent_of(it))
        ends[{it, shared_step(run.step(layer)), run.is_backward(layer)}][side].push_back(layer);
      next = own;
    }
  }
  std::set<Row> found;
  for (const auto& [pass, layers] : ends) {
    if (layers[kCapture].size() != layers[kReplay].size()) continue;
    for (size_t call = 0; call < layers[kCapture].size(); ++call) {
      const Row end{layers[kCapture][call], layers[kReplay][call]};
      if (row_of(kCapture, end[kCapture]) != row_of(kReplay, end[kReplay])) found.insert(end);
    }
  }
  return {found.begin(), found.end()};
}

void Pairing::require_related() const {
  if (counts_steps_ && !share_a_step(runs_)) {
    fail("the bundles have no step in common: the first has {}, and the second {}",
         steps_text(runs_[kCapture]), steps_text(runs_[kReplay]));
  }
  // What a side has not recorded may be all that the two have in common.
  if (std::ranges::any_of(runs_, has_unrecorded_work)) return;
  const Both<std::multiset<std::string_view>> names{weight_names(runs_[kCapture]),
                                                    weight_names(runs_[kReplay])};
  const bool by_weights = !names[kCapture].empty() && !names[kReplay].empty();
  const auto first = source_shapes(runs_[kCapture], by_weights);
  const auto second = source_shapes(runs_[kReplay], by_weights);
  const size_t alike = count_shared(first, second);
  const auto [fewer, more] = std::minmax({first.size(), second.size()});
  const int64_t pairs = std::ranges::count_if(rows_, is_paired);
  const bool has_same_parts =
      2 * count_shared(names[kCapture], names[kReplay]) >
          std::min(names[kCapture].size(), names[kReplay].size()) ||
      3 * pairs >= 2 * std::max(runs_[kCapture].size(), runs_[kReplay].size());
  if (has_same_parts ? 2 * alike >= fewer
                     : (by_weights ? 10 * alike >= 9 * more : 2 * alike >= more))
    return;
  fail(
      "the bundles are not of the same model: the first has {} and {}, and the second {} and {}. "
      "Only {} of those {} have the same shapes, and {} of the layers could be paired",
      count_text(runs_[kCapture].size(), "layer"),
      count_text(std::ssize(first), by_weights ? "weight" : "input"), runs_[kReplay].size(),
      second.size(), alike, by_weights ? "weights" : "inputs", pairs);
}

}  // namespace firstdiff::align
