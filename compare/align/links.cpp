#include "compare/align/links.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "kernels/core/digest.h"

namespace firstdiff::align {
namespace {

constexpr size_t kMostCopiesFollowed = 1024;

/// The first element, its neighbour along each axis, the last, and some scattered ones. Between
/// strided views, those decide where every other element comes from.
std::vector<int64_t> probes_of(const Shape& shape) {
  constexpr uint64_t kScattered = 4;
  const int64_t count = element_count(shape);
  if (count == 0) return {};
  std::vector<int64_t> positions{0, count - 1};
  for (const int64_t step : contiguous_strides(shape)) positions.push_back(step % count);
  for (uint64_t i = 0; i < kScattered; ++i)
    positions.push_back(static_cast<int64_t>(digest_term(i, 0) % static_cast<uint64_t>(count)));
  return positions;
}

}  // namespace

Links::Links(const Runs& runs) : runs_(runs), mirrored_(runs[kCapture].graph().tensors.size()) {
  for (const size_t side : kSides) links_[side].resize(runs[side].graph().tensors.size());
}

void Links::join(const Both<TensorId>& writes, Standing standing) {
  const auto [a, b] = writes;
  links_[kCapture][a] = {b, standing};
  links_[kReplay][b] = {a, standing};
  const TensorId beneath = runs_[kCapture].write_beneath(a);
  const TensorId other = runs_[kReplay].write_beneath(b);
  mirrored_[a] =
      agrees(standing) && have_one_layout(runs_[kCapture].tensor(a), runs_[kReplay].tensor(b)) &&
      (beneath == kNoTensor ? other == kNoTensor
                            : mirrored_[beneath] && of(kCapture, beneath).partner == other);
}

TensorId Links::copied_from(size_t side, TensorId write) const {
  const int64_t layer = runs_[side].writer(write);
  const bool is_copy = layer != kNoLayer && runs_[side].kind(layer) == LayerKind::kCopy;
  const Standing standing = of(side, write).standing;
  return is_copy && (standing == Standing::kOpen || standing == Standing::kSame)
             ? runs_[side].operands(layer).front()
             : kNoTensor;
}

std::vector<TensorId> Links::originals(size_t side, TensorId view) const {
  std::vector<TensorId> found;
  std::vector<TensorId> views{view};
  for (size_t i = 0; i < views.size(); ++i) {
    const std::vector<TensorId> writes = runs_[side].writes_in(views[i]);
    if (writes.empty() || i == kMostCopiesFollowed) return {};
    for (const TensorId write : writes) {
      const TensorId from = copied_from(side, write);
      from == kNoTensor ? found.push_back(write) : views.push_back(from);
    }
  }
  return found;
}

std::optional<Run::Element> Links::original(size_t side, TensorId view, int64_t position) const {
  const Run& run = runs_[side];
  while (const auto element = run.locate(view, position, run.writes_in(view))) {
    view = copied_from(side, element->write);
    if (view == kNoTensor) return element;
    position = element->position;
  }
  return std::nullopt;
}

bool Links::show_same_elements(const Both<TensorId>& views) const {
  return std::ranges::all_of(probes_of(runs_[kCapture].tensor(views[kCapture]).type.shape),
                             [&](int64_t position) {
                               const auto a = original(kCapture, views[kCapture], position);
                               const auto b = original(kReplay, views[kReplay], position);
                               return a && b && a->position == b->position &&
                                      (runs_[kCapture].source(a->write) != nullptr
                                           ? runs_[kReplay].source(b->write) != nullptr
                                           : of(kCapture, a->write).partner == b->write);
                             });
}

std::optional<std::vector<Both<TensorId>>> Links::line_up(const Both<TensorId>& views) const {
  const Tensor& a = runs_[kCapture].tensor(views[kCapture]);
  const Tensor& b = runs_[kReplay].tensor(views[kReplay]);
  if (a.type.shape != b.type.shape) return std::nullopt;
  std::vector<Both<TensorId>> doubtful;
  const TensorId last = runs_[kCapture].last_write(views[kCapture]);
  if (element_count(a.type.shape) == 0 ||
      (last != kNoTensor && mirrored_[last] && have_one_layout(a, b) &&
       of(kCapture, last).partner == runs_[kReplay].last_write(views[kReplay])))
    return doubtful;
  const std::vector<TensorId> first = originals(kCapture, views[kCapture]);
  const std::vector<TensorId> second = originals(kReplay, views[kReplay]);
  if (first.empty() || first.size() != second.size()) return std::nullopt;
  for (size_t i = 0; i < first.size(); ++i) {
    const bool are_sources =
        runs_[kCapture].source(first[i]) != nullptr &&
        runs_[kReplay].source(second[i]) != nullptr &&
        runs_[kCapture].tensor(first[i]).type.shape == runs_[kReplay].tensor(second[i]).type.shape;
    const Link& link = of(kCapture, first[i]);
    if (!are_sources && link.partner != second[i]) return std::nullopt;
    if (!agrees(link.standing)) doubtful.push_back({first[i], second[i]});
  }
  return show_same_elements(views) ? std::optional(std::move(doubtful)) : std::nullopt;
}

Stretch Links::stretch_before(const Both<TensorId>& views) const {
  Stretch stretch;
  std::set<Both<TensorId>> starts;
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    std::unordered_set<TensorId> seen;
    std::set<int64_t> layers;
    std::vector<TensorId> waiting{views[side]};
    const auto take = [&](TensorId write) {
      const Link& link = of(side, write);
      if (agrees(link.standing)) {
        starts.insert(side == kCapture ? std::array{write, link.partner}
                                       : std::array{link.partner, write});
      } else if (run.source(write) != nullptr) {
        stretch.sources[side].push_back(write);
      } else if (layers.insert(run.writer(write)).second) {
        std::ranges::copy_if(run.operands(run.writer(write)), std::back_inserter(waiting),
                             [](TensorId id) { return id != kNoTensor; });
      }
    };
    while (!waiting.empty()) {
      const TensorId view = waiting.back();
      waiting.pop_back();
      const std::vector<TensorId> writes = run.writes_in(view);
      stretch.is_whole &= !writes.empty() || element_count(run.tensor(view).type.shape) == 0;
      for (const TensorId write : writes) {
        if (seen.insert(write).second) take(write);
      }
    }
    stretch.layers[side].assign(layers.begin(), layers.end());
    std::ranges::sort(stretch.sources[side]);
  }
  stretch.starts.assign(starts.begin(), starts.end());
  return stretch;
}

}  // namespace firstdiff::align
