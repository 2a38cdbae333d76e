#include "compare/align/likeness.h"

#include <algorithm>
#include <cmath>

namespace firstdiff::align {
namespace {

// In the units of work_of(), of which two cores do about 3e10 in a second.
constexpr double kMostOptionalWorkAtOnce = 1e10;
constexpr double kMostOptionalWork = 2e11;
constexpr double kMostNeededWork = 2e13;

/// Recomputing has rounding errors of its own, which a float64 program is no better than.
constexpr double kFinestRoundoff = 0x1p-45;
/// The largest of many errors is this much above the typical one.
constexpr double kTail = 4;
/// A difference of this size is no rounding, whatever jumps came before.
constexpr double kGross = 0.25;

double coarser(const Both<double>& roundoff) { return std::max(roundoff[0], roundoff[1]); }

}  // namespace

Distance larger(const Distance& a, const Distance& b) {
  return {std::max(a.typical, b.typical), std::max(a.largest, b.largest)};
}

bool exceeds(const Distance& distance, const Distance& allowed) {
  return distance.typical > allowed.typical || distance.largest > allowed.largest;
}

Distance scaled(const Distance& distance, double factor, double added) {
  return {factor * (distance.typical + added), factor * (distance.largest + kTail * added)};
}

LikenessTest::LikenessTest(const Runs& runs, const Links& links, const Sources& sources,
                           Calls& calls)
    : runs_(runs), calls_(calls) {
  for (const size_t side : kSides) {
    for (const size_t supplier : kSides)
      recomputations_.emplace_back(runs, links, sources, std::array{side, supplier});
  }
}

std::optional<Distance> LikenessTest::stored_distance(const Both<TensorId>& views) const {
  const auto values = comparable_values(runs_, views);
  return values ? std::optional(distance_between(values->front(), values->back())) : std::nullopt;
}

bool LikenessTest::are_equal(const Both<TensorId>& views) const {
  const auto [a, b] = views;
  if (runs_[kCapture].recording().tensors[a] && runs_[kReplay].recording().tensors[b] &&
      runs_[kCapture].tensor(a).type == runs_[kReplay].tensor(b).type)
    return have_same_bits(runs_, views);
  const std::optional<Distance> distance = stored_distance(views);
  return distance && distance->largest == 0;
}

std::optional<Values> LikenessTest::recomputed(size_t side, size_t supplier, TensorId view) {
  const auto job = recomputation(side, supplier).job_for(view);
  if (!job || needed_work_ + job->work > kMostNeededWork) return std::nullopt;
  needed_work_ += job->work;
  return recomputation(side, supplier).run(*job);
}

std::optional<Values> LikenessTest::whole_values(size_t side, TensorId view) {
  std::optional<Values> stored = stored_values(runs_[side], view);
  return stored && !stored->is_sample() ? stored : recomputed(side, side, view);
}

Both<double> LikenessTest::roundoffs(const Stretch& stretch) {
  Both<double> roundoff{kFinestRoundoff, kFinestRoundoff};
  for (const size_t side : kSides) {
    for (const int64_t layer : stretch.layers[side])
      roundoff[side] = std::max(roundoff[side], calls_.roundoff(runs_[side], layer));
  }
  return roundoff;
}

Distance LikenessTest::distance_at_start(const Stretch& stretch) {
  Distance largest;
  for (const Both<TensorId>& writes : stretch.starts) {
    const auto [known, is_new] = starts_.try_emplace(writes);
    if (is_new && !have_same_bits(runs_, writes))
      known->second = stored_distance(writes).value_or(Distance{});
    largest = larger(largest, known->second);
  }
  return largest;
}

Distance LikenessTest::usual_rounding(const Stretch& stretch) {
  const size_t length = std::max(stretch.layers[kCapture].size(), stretch.layers[kReplay].size());
  return scaled(distance_at_start(stretch), 4,
                coarser(roundoffs(stretch)) * std::sqrt(static_cast<double>(length)));
}

// The gradient of a ReLU or a pooling jumps when a value crosses zero or passes another, and so
// does all that follows a decision. No rounding gives one top-k more picks than the other, however.
bool LikenessTest::may_jump(const Stretch& stretch) const {
  Both<const Layer*> first{};
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    for (const int64_t layer : stretch.layers[side]) {
      if (run.is_backward(layer)) return true;
      if (first[side] == nullptr && run.decides(layer) && run.layer(layer).op != "max_pool")
        first[side] = &run.layer(layer);
    }
  }
  const auto [a, b] = first;
  if (a == nullptr || b == nullptr) return a != b;
  return a->call != b->call || a->op != "top_k" || b->op != "top_k" ||
         a->attributes.at("k") == b->attributes.at("k");
}

std::optional<Values> LikenessTest::counted(const Case& it, std::optional<Values> values) const {
  if (values && it.padding != nullptr)
    it.padding->blank(runs_[kCapture].tensor(it.views[kCapture]).type.shape, *values);
  return values;
}

LikenessTest::Case LikenessTest::open_case(const Both<TensorId>& views, const Stretch& stretch,
                                           const PaddingMask* padding) {
  Case it{views, stretch, padding, {}, roundoffs(stretch), {}};
  for (const size_t side : kSides) {
    it.stored[side] = counted(it, stored_values(runs_[side], views[side]));
    it.roundoff[side] =
        std::max(it.roundoff[side], roundoff_of(runs_[side].tensor(views[side]).type.dtype));
  }
  if (it.stored[kCapture] && it.stored[kReplay])
    it.likeness.stored = distance_between(*it.stored[kCapture], *it.stored[kReplay]);
  return it;
}

// From the same values, two forms of one formula agree in float64. Only constants that one of them
// has rounded remain, and those move the result no more than that side's own rounding does.
bool LikenessTest::recompute_both(Case& it, bool is_needed) {
  const auto rank = [&](size_t side) {
    return std::pair(runs_[side].recording().keep == Keep::kFull, it.roundoff[side]);
  };
  const size_t lead = rank(kReplay) > rank(kCapture) ? kReplay : kCapture;
  Both<std::optional<Recomputation::Job>> jobs;
  for (const size_t side : kSides) jobs[side] = recomputation(side, lead).job_for(it.views[side]);
  if (!jobs[kCapture] || !jobs[kReplay] || !it.stored[lead]) return false;
  const double work = jobs[kCapture]->work + jobs[kReplay]->work;
  double& spent = is_needed ? needed_work_ : optional_work_;
  if (is_needed ? spent + work > kMostNeededWork
                : spent + work > kMostOptionalWork || work > kMostOptionalWorkAtOnce)
    return false;
  spent += work;
  Both<std::optional<Values>> exact;
  for (const size_t side : kSides)
    exact[side] = counted(it, recomputation(side, lead).run(*jobs[side]));
  if (!exact[kCapture] || !exact[kReplay]) return false;

  Distance noise = distance_between(*it.stored[lead], *exact[lead]);
  if (it.stored[lead]->is_sample()) noise.largest *= kTail;
  // Values are stored in float8, but no constant is, and the cast itself is not computed again.
  const double narrowest = roundoff_of(DType::kBFloat16);
  const double roundoff = std::min(coarser(it.roundoff), narrowest);
  Likeness& likeness = it.likeness;
  likeness.allowed = scaled(noise, 3 * roundoff / it.roundoff[lead]);
  // The errors of a few elements may all be small by luck.
  const double least = (exact[lead]->count < 64 ? 2 * kTail : 2) * roundoff;
  likeness.allowed = larger(likeness.allowed, {least, 2 * kTail * roundoff});
  likeness.measured = distance_between(*exact[kCapture], *exact[kReplay]);
  likeness.is_exact = true;
  likeness.standing =
      exceeds(likeness.measured, likeness.allowed) ? Standing::kDiffers : Standing::kTested;
  return true;
}

// The side that can be computed again is the reference for the other, and its own error the scale.
bool LikenessTest::recompute_one(Case& it) {
  if (!it.stored[kCapture] || !it.stored[kReplay]) return false;
  for (const size_t plain : kSides) {
    const size_t other = 1 - plain;
    const std::optional<Values> own = counted(it, recomputed(plain, plain, it.views[plain]));
    const std::optional<Values> for_other =
        !own || it.stretch.starts.empty() ? own
                                          : counted(it, recomputed(plain, other, it.views[plain]));
    if (!own || !for_other) continue;
    const double roundoff = coarser(it.roundoff);
    const Distance own_error = distance_between(*it.stored[plain], *own);
    Distance noise = scaled(own_error, roundoff / it.roundoff[plain]);
    if (it.stored[plain]->is_sample()) noise.largest *= kTail;
    if (runs_[other].recording().keep == Keep::kDigest) {
      const Distance start = distance_at_start(it.stretch);
      noise = {noise.typical + start.typical, noise.largest + start.largest};
    }
    Likeness& likeness = it.likeness;
    likeness.allowed = scaled(noise, 4, roundoff);
    likeness.measured = distance_between(*for_other, *it.stored[other]);
    const bool is_far = exceeds(likeness.measured, scaled(likeness.allowed, 8));
    const bool is_gross =
        likeness.measured.typical > std::max(kGross, 2 * likeness.allowed.typical);
    if (!exceeds(likeness.measured, likeness.allowed) &&
        likeness.measured.typical <= std::max(kLargestEstimate, 2 * own_error.typical)) {
      likeness.standing = Standing::kTested;
    } else if (is_gross || (is_far && !may_jump(it.stretch))) {
      likeness.standing = Standing::kDiffers;
    }
    likeness.obstacle = "only one side can be computed again in float64";
    return true;
  }
  return false;
}

void LikenessTest::judge_stored(Case& it, const Distance& allowed) {
  Likeness& likeness = it.likeness;
  likeness.obstacle = likeness.stored ? "neither side can be computed again in float64"
                                      : "a bundle lacks the values";
  if (!likeness.stored) return;
  likeness.measured = *likeness.stored;
  likeness.allowed = allowed;
  const bool is_far = likeness.measured.typical > 64 * allowed.typical ||
                      likeness.measured.typical > std::max(2 * kGross, 4 * allowed.typical);
  if (!exceeds(likeness.measured, allowed) && likeness.measured.typical <= kLargestEstimate) {
    likeness.standing = Standing::kTested;
  } else if (is_far && it.stretch.is_whole && !may_jump(it.stretch)) {
    likeness.standing = Standing::kDiffers;
  }
}

Likeness LikenessTest::at_a_glance(const Both<TensorId>& views, const Stretch& stretch) {
  Case it = open_case(views, stretch, nullptr);
  judge_stored(it, usual_rounding(stretch));
  return it.likeness;
}

Likeness LikenessTest::against(const Distance& allowed, const Both<TensorId>& views,
                               const PaddingMask* padding) {
  const Stretch nothing;
  Case it = open_case(views, nothing, padding);
  judge_stored(it, allowed);
  if (it.likeness.stored)
    it.likeness.obstacle = "the runs differ in the padding, which may have spread";
  return it.likeness;
}

Likeness LikenessTest::of(const Both<TensorId>& views, const Stretch& stretch,
                          const PaddingMask* padding) {
  if (have_same_bits(runs_, views)) return {.standing = Standing::kTested, .stored = Distance{}};
  Case it = open_case(views, stretch, padding);
  Likeness& likeness = it.likeness;
  const bool is_seen_whole =
      likeness.stored && !it.stored[kCapture]->is_sample() && !it.stored[kReplay]->is_sample();
  if (is_seen_whole && likeness.stored->largest == 0)
    return {.standing = Standing::kTested, .stored = likeness.stored};
  if (!is_float(runs_[kCapture].tensor(views[kCapture]).type.dtype)) {
    if (!recompute_both(it, true)) likeness.obstacle = "a side cannot be computed again in float64";
    if (likeness.is_exact && likeness.measured.largest > 0) likeness.standing = Standing::kDiffers;
    return likeness;
  }
  if (recompute_both(it, false)) return likeness;
  const Distance close = scaled(distance_at_start(stretch), 2, coarser(it.roundoff));
  if (likeness.stored && !exceeds(*likeness.stored, close) &&
      likeness.stored->typical <= kLargestEstimate)
    return {.standing = Standing::kTested, .stored = likeness.stored};
  if (!recompute_both(it, true) && !recompute_one(it)) judge_stored(it, usual_rounding(stretch));
  return likeness;
}

}  // namespace firstdiff::align
