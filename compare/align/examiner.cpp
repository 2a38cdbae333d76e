#include "compare/align/examiner.h"

#include <algorithm>
#include <cmath>

namespace firstdiff::align {

void Examiner::enter(int64_t row) {
  row_ = row;
  has_seen_fault_ |= parts_.has_fault(row);
}

std::optional<Decided> Examiner::decision_behind(const Both<TensorId>& views,
                                                 const Stretch& stretch) const {
  const Runs& runs = parts_.runs;
  if (is_float(runs[kCapture].tensor(views[kCapture]).type.dtype)) return std::nullopt;
  Decided last{kNoLayers, views};
  for (const size_t side : kSides) {
    for (const int64_t layer : stretch.layers[side]) {
      if (runs[side].layer(layer).call.starts_with("region::")) continue;
      for (const TensorId write : runs[side].results(layer)) {
        if (runs[side].is_decision(write))
          std::tie(last.layers[side], last.chosen[side]) = std::pair(layer, write);
      }
    }
  }
  const auto count = [&](size_t side) {
    return element_count(runs[side].tensor(last.chosen[side]).type.shape);
  };
  if (last.layers == kNoLayers || count(kCapture) != count(kReplay)) return std::nullopt;
  return last;
}

bool Examiner::follows_fault(const Stretch& stretch) const {
  return std::ranges::any_of(kSides, [&](size_t side) {
    return std::ranges::any_of(stretch.layers[side], [&](int64_t layer) {
      return parts_.has_fault(parts_.pairing.row_of(side, layer));
    });
  });
}

Likeness Examiner::likeness_beside_padding(const Both<TensorId>& views, const Stretch& stretch) {
  Likeness whole = parts_.likeness.of(views, stretch);
  const PaddingMask* mask =
      whole.standing == Standing::kTested ? nullptr : padding_.mask_for(views[kCapture]);
  if (mask == nullptr) return whole;
  Likeness rest = parts_.likeness.of(views, stretch, mask);
  // Token types or the like may have been taken for a mask, so other inputs get no such allowance.
  if (rest.standing != Standing::kTested || parts_.blame.has_other_sources(stretch)) return whole;
  if (!parts_.runs[kCapture].carries_data(views[kCapture])) return whole;
  if (!in_padding_) in_padding_ = parts_.blame.suspect({views, stretch, std::move(whole)}, false);
  beside_padding_ = larger(beside_padding_, rest.stored.value_or(Distance{}));
  const Both<double> roundoff = parts_.likeness.roundoffs(stretch);
  roundoff_ = std::max({roundoff_, roundoff[kCapture], roundoff[kReplay]});
  return rest;
}

Likeness Examiner::beside_padding(const Both<TensorId>& views) {
  const double drift = roundoff_ * std::sqrt(static_cast<double>(row_));
  return parts_.likeness.against(scaled(beside_padding_, 4, drift), views,
                                 padding_.mask_for(views[kCapture]));
}

Likeness Examiner::examine(const Both<TensorId>& views, const Stretch& stretch) {
  Likeness likeness = likeness_beside_padding(views, stretch);
  Decisions& decisions = parts_.decisions;
  const bool are_floats = is_float(parts_.runs[kCapture].tensor(views[kCapture]).type.dtype);
  if (likeness.is_exact && are_floats) return likeness;
  // The stored values alone may pass a changed weight for rounding.
  if (are_floats && !have_same_bits(parts_.runs, views) &&
      parts_.blame.has_other_weights(stretch)) {
    likeness.standing = Standing::kDiffers;
    return likeness;
  }
  if (!are_floats && likeness.stored && likeness.stored->largest > 0 && !decisions.affects(views)) {
    const std::optional<Decided> decided = decision_behind(views, stretch);
    if (decided &&
        (likeness.standing == Standing::kTested || decisions.is_near_tie(*decided, stretch))) {
      decisions.add(*decided, views, !has_seen_fault_);
      likeness.standing = Standing::kTested;
    }
  }
  if (likeness.standing != Standing::kTested &&
      (follows_fault(stretch) || decisions.affects(views)))
    likeness.standing = Standing::kAssumed;
  return likeness;
}

}  // namespace firstdiff::align
