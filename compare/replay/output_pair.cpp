#include "compare/replay/output_pair.h"

#include <algorithm>

#include "compare/align/array_pieces.h"
#include "formats/core/program_results.h"
#include "kernels/core/views.h"
#include "kernels/cpu/host_difference.h"

namespace firstdiff {
namespace {

std::optional<double> own_value(const KnownValues& side, int64_t position) {
  if (side.all != nullptr) return read_value(*side.all, position);
  for (int64_t i = 0; side.sample != nullptr && i < kSampleSize; ++i) {
    if (sample_position(i, element_count(side.type.shape)) == position)
      return read_value(*side.sample, i);
  }
  return std::nullopt;
}

}  // namespace

BundleValues::BundleValues(const Bundle& bundle, TensorId tensor)
    : all_(bundle.values(tensor)),
      sample_(bundle.sample(tensor)),
      known_{bundle.recording().graph.tensor(tensor).type,
             bundle.recording().tensors[tensor]->digests, all_.get(), sample_.get()} {}

ElementReport OutputPair::element(int64_t position) const {
  ElementReport element{output, position, own_value(capture, position),
                        own_value(replay, position)};
  const int64_t chunk = position * size_of(capture.type.dtype) / kChunkBytes;
  if (capture.type == replay.type && capture.digests[chunk] == replay.digests[chunk]) {
    element.capture = element.replay = element.capture ? element.capture : element.replay;
  }
  return element;
}

std::optional<TensorDifference> OutputPair::summary() const {
  if (same_bits()) return TensorDifference{};
  if (!difference) return std::nullopt;
  const double norm = std::max(difference->squared_a, difference->squared_b);
  return TensorDifference{
      static_cast<int64_t>(difference->differing), static_cast<int64_t>(difference->nonfinite_a),
      static_cast<int64_t>(difference->nonfinite_b), ranked_size(difference->largest),
      norm > 0 ? math::sqrt(difference->squared_difference / norm) : 0};
}

FinalOutputs::FinalOutputs(const Recording& recording) {
  const Graph& graph = recording.graph;
  const std::map<TensorId, size_t> taken = outputs_behind_results(recording);
  for (const TensorId id : graph.outputs) {
    places_.emplace(id, reports_.size());
    reports_.push_back({{graph.tensor(id).name, graph.tensor(id).type}});
    if (taken.contains(id)) reports_.back().result = recording.results[taken.at(id)];
  }
  for (const Source& source : graph.sources) {
    for (auto [at, end] = places_.equal_range(source.tensor); at != end; ++at)
      reports_[at->second].difference.emplace();
  }
}

bool FinalOutputs::makes_one(const Layer& layer) const {
  return std::ranges::any_of(layer.outputs,
                             [&](const Output& output) { return places_.contains(output.tensor); });
}

void FinalOutputs::take(const Layer& layer, const std::vector<OutputPair>& pairs) {
  for (const OutputPair& pair : pairs) {
    for (auto [at, end] = places_.equal_range(layer.outputs[pair.output].tensor); at != end; ++at) {
      reports_[at->second].difference = pair.summary();
      reports_[at->second].may_overflow = layer.origin && layer.origin->loss_scaled;
    }
  }
}

Difference streamed_difference(const Array& a, const Array& b) {
  const auto difference_of = [](const View& x, const View& y) {
    return host_difference(operand_of(x), operand_of(y), 0, x.count());
  };
  Difference total;
  for (const auto& [piece, start] : align::compare_in_pieces(a, b, difference_of))
    total.merge(piece, start);
  return total;
}

}  // namespace firstdiff
