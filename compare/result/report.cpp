#include "compare/result/report.h"

#include <algorithm>

#include "compare/result/fingerprint.h"

namespace firstdiff {
namespace {

bool only_inspects(const Graph& graph, const Layer& layer) {
  return layer.op != "cast" && std::ranges::none_of(layer.outputs, [&](const Output& output) {
           return is_float(graph.tensor(output.tensor).type.dtype);
         });
}

void add_users(const Graph& graph, std::vector<LayerReport>& rows) {
  constexpr int64_t kFurthestUser = 256;
  std::vector<int64_t> writers(graph.storages.size(), -1);
  for (int64_t index = 0; const Layer& layer : graph.layers) {
    const auto use = [&](TensorId id) {
      const int64_t writer = id == kNoTensor ? -1 : writers.at(graph.tensor(id).storage);
      if (writer < 0 || writer == index || index - writer > kFurthestUser) return;
      std::vector<int64_t>& users = rows[writer].users;
      if (users.empty() || users.back() != index) users.push_back(index);
    };
    if (!only_inspects(graph, layer)) std::ranges::for_each(layer.inputs, use);
    for (const Output& output : layer.outputs) {
      use(output.tensor);
      writers.at(graph.tensor(output.tensor).storage) = index;
    }
    ++index;
  }
}

}  // namespace

Report outline(const std::string& command, const Recording& recording) {
  const Graph& graph = recording.graph;
  Report report{.command = command,
                .calls_hash = hash_of_calls(graph),
                .capture_stack = recording.stack,
                .rank = recording.rank,
                .notes = recording.notes};
  report.layers.reserve(graph.layers.size());
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    const Layer& layer = graph.layers[i];
    LayerReport& row = report.layers.emplace_back(LayerReport{.name = layer.name,
                                                              .op = layer.op,
                                                              .origin = layer.origin,
                                                              .note = "not reached",
                                                              .capture = recording.layers.at(i)});
    row.capture.finding.evidence.clear();
    for (const Output& output : layer.outputs) {
      row.outputs.push_back({graph.tensor(output.tensor).name, graph.tensor(output.tensor).type});
    }
  }
  add_users(graph, report.layers);
  return report;
}

bool has_faulty_kernel(const LayerReport& layer) {
  return is_failure(layer.verdict) && !layer.program_difference;
}

bool fails_in_replay(const LayerReport& layer) {
  return layer.replay && is_failure(layer.replay->finding.verdict);
}

const LayerReport* first_divergence(const Report& report) {
  const auto found = std::ranges::find_if(report.layers, is_failure, &LayerReport::verdict);
  return found == report.layers.end() ? nullptr : &*found;
}

const LayerReport* first_bit_difference(const Report& report) {
  for (const LayerReport& layer : report.layers) {
    if (layer.bit_difference) return &layer;
  }
  return nullptr;
}

}  // namespace firstdiff
