#include "compare/replay/detail_collector.h"

#include <algorithm>

#include "base/anonymous.h"
#include "compare/replay/difference_picture.h"
#include "compare/result/verdict.h"
#include "kernels/referee/judging/explanation_search.h"
#include "kernels/referee/judging/picture_builder.h"

namespace firstdiff {
namespace {

constexpr int64_t kNeighbours = 13;

/// Runs `work`, and records an error in `trouble`. A missing picture must not end the task.
template <class Work>
void try_drawing(std::string& trouble, const Work& work) {
  try {
    work();
  } catch (const UnconfirmedScan&) {
    trouble = "the CPU did not confirm the fast referee's scan";
  } catch (const std::bad_alloc&) {
    trouble = "out of host memory";
  } catch (const DeviceFault&) {
    throw;
  } catch (const Error& error) {
    trouble = anonymous(error.what());
  }
}

/// The referee's view of each output of one side.
class SidePictures {
 public:
  void scan(const LoadedSide& side, const Finding& finding) {
    const Layer& layer = *side.call.layer;
    // If the finding judged no element, the layer may have overwritten its inputs.
    if (!can_picture_errors(layer) || finding.elements == 0 ||
        finding.verdict == Verdict::kIncomplete)
      return;
    const int64_t own = layer.framework ? layer.framework->own_outputs : std::ssize(layer.outputs);
    std::optional<RatedElement> worst;
    for (int64_t output = 0; output < own; ++output) {
      if (layer.outputs[output].role == Role::kUndefined || side.call.outputs[output].count() == 0)
        continue;
      RatedElement rated =
          builders_.try_emplace(output, *side.device, side.call, side.method, output)
              .first->second.worst();
      rated.element.place.output = output;
      if (!worst || rated.ratio > worst->ratio) worst = rated;
    }
    worst_ = worst;
  }

  [[nodiscard]] const std::optional<RatedElement>& worst() const { return worst_; }
  [[nodiscard]] std::optional<double> ratio() const {
    return worst_ ? std::optional(worst_->ratio) : std::nullopt;
  }

  std::optional<ErrorPicture> picture(const LayerDetail& detail) {
    const auto found = builders_.find(detail.output);
    if (found == builders_.end()) return std::nullopt;
    std::vector<int64_t> positions;
    for (const Neighbour& neighbour : detail.neighbours) positions.push_back(neighbour.position);
    return found->second.picture(detail.grid, positions);
  }

 private:
  std::map<int64_t, ErrorPictureBuilder> builders_;
  std::optional<RatedElement> worst_;
};

/// The first bad element; or else the first that differs, or the noisiest.
ElementReport focus_of(const LayerReport& row, const std::optional<RatedElement>& worst) {
  if (row.divergence && row.divergence->position) return *row.divergence;
  if (row.bit_difference && row.bit_difference->position) return *row.bit_difference;
  if (worst) return {worst->element.place.output, worst->element.place.position};
  return row.bit_difference.value_or(ElementReport{});
}

std::vector<Neighbour> neighbours_of(const OutputPair& pair, int64_t focus, bool two_sides) {
  const int64_t count = element_count(pair.capture.type.shape);
  const int64_t start =
      std::max<int64_t>(std::min(focus - kNeighbours / 2, count - kNeighbours), 0);
  std::vector<Neighbour> neighbours;
  for (int64_t position = start; position < std::min(start + kNeighbours, count); ++position) {
    const ElementReport element = pair.element(position);
    neighbours.push_back({position, element.capture, two_sides ? element.replay : std::nullopt});
  }
  return neighbours;
}

/// The pair for a layer that ran on one side only.
OutputPair lone_pair(int64_t output, const Packed& values, bool replay) {
  const KnownValues known{values.type(), std::vector<uint64_t>(chunk_count(values.bytes())),
                          &values};
  // The digests must differ, or the side without values would borrow the other's.
  const KnownValues unknown{values.type(), std::vector<uint64_t>(known.digests.size(), 1)};
  return {output, replay ? unknown : known, replay ? known : unknown};
}

/// Fills in everything but the referee's pictures. Empty if neither side has the output.
std::optional<LayerDetail> detail_of(const LayerReport& row, const ElementReport& focus,
                                     const std::vector<OutputPair>& pairs,
                                     const std::optional<LoadedSide>& capture,
                                     const std::optional<LoadedSide>& replay) {
  const auto paired = std::ranges::find(pairs, focus.output, &OutputPair::output);
  const std::optional<LoadedSide>& live = replay ? replay : capture;
  if (paired == pairs.end() && !live) return std::nullopt;
  std::optional<Packed> values;
  if (paired == pairs.end()) values.emplace(*live->device, live->call.outputs.at(focus.output));
  const OutputPair pair = values ? lone_pair(focus.output, *values, replay.has_value()) : *paired;
  if (element_count(pair.capture.type.shape) == 0) return std::nullopt;

  LayerDetail detail{focus.output, grid_for(pair.capture.type.shape)};
  detail.focus = focus.position;
  if (focus.position)
    detail.neighbours = neighbours_of(pair, *focus.position, row.replay.has_value());
  if (pair.difference) detail.difference = picture_difference(pair, detail.grid);
  return detail;
}

}  // namespace

std::optional<LoadedSide> loaded_side(const LayerRun& layer) {
  if (!layer.ran() || !layer.inputs_known()) return std::nullopt;
  return LoadedSide{&layer.device(), layer.preserved(), layer.record().launch.method};
}

bool DetailCollector::admit(int64_t index, const LayerReport& row, const LayerView& view) {
  if (is_failure(row.verdict)) return ++failing_ <= kMostFailingDetails;
  // Layers that differ rank above those that are merely noisy. The first to differ is always kept.
  const double ratio = std::max(view.capture_ratio.value_or(0), view.replay_ratio.value_or(0));
  double interest = std::min(ratio, 2.0) + 0x1p-10;
  if (row.bit_difference)
    interest *= std::exchange(seen_bit_difference_, true) ? 0x1p12 : kInfinity;
  if (std::ssize(others_) == kMostOtherDetails) {
    // The margin limits how many pictures are drawn and discarded if the noise keeps rising.
    if (interest <= 1.25 * others_.begin()->first) return false;
    LayerView& displaced = views_.at(others_.begin()->second);
    displaced.detail.reset();
    displaced.capped = true;
    others_.erase(others_.begin());
  }
  others_.emplace(interest, index);
  return true;
}

const LayerView& DetailCollector::take(int64_t index, const LayerReport& row,
                                       const std::vector<OutputPair>& pairs,
                                       const std::optional<LoadedSide>& capture,
                                       const std::optional<LoadedSide>& replay) {
  LayerView& view = views_[index];
  const bool alike = capture && replay && row.same_inputs && !row.bit_difference &&
                     capture->method == replay->method &&
                     capture->call.layer->permissions == replay->call.layer->permissions &&
                     row.capture.finding.verdict == row.replay->finding.verdict;
  SidePictures captured;
  SidePictures replayed;
  if (capture) try_drawing(view.trouble, [&] { captured.scan(*capture, row.capture.finding); });
  if (replay && !alike)
    try_drawing(view.trouble, [&] { replayed.scan(*replay, row.replay->finding); });
  view.capture_ratio = captured.ratio();
  view.replay_ratio = alike ? captured.ratio() : replayed.ratio();

  const std::optional<RatedElement>& worst = replayed.worst() ? replayed.worst() : captured.worst();
  const bool has_values = capture || replay || !pairs.empty();
  const bool drawable = worst || row.difference || (is_failure(row.verdict) && has_values);
  view.capped = drawable && !admit(index, row, view);
  if (!drawable || view.capped) return view;
  try_drawing(view.trouble,
              [&] { view.detail = detail_of(row, focus_of(row, worst), pairs, capture, replay); });
  if (!view.detail) return view;
  LayerDetail& detail = *view.detail;
  try_drawing(view.trouble, [&] { detail.capture = captured.picture(detail); });
  try_drawing(view.trouble,
              [&] { detail.replay = alike ? detail.capture : replayed.picture(detail); });
  return view;
}

void DetailCollector::take_alone(int64_t index, const LayerRun& layer) {
  LayerReport row{.capture = layer.record()};
  decide_alone(row);
  take(index, row, {}, loaded_side(layer), std::nullopt);
}

void DetailCollector::attach(Report& report) {
  for (auto& [index, view] : views_)
    report.layers.at(index).view = std::make_shared<LayerView>(std::move(view));
  views_.clear();
}

}  // namespace firstdiff
