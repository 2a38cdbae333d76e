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
  const std::optional<Values> a = stored_values(runs_[kCapture], views[kCapture]);
  const std::optional<Values> b = stored_values(runs_[kReplay], views[kReplay]);
  return a && b && a->count == b->count ? std::optional(distance_between(*a, *b)) : std::nullopt;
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
    largest = {std::max(largest.typical, known->second.typical),
               std::max(largest.largest, known->second.largest)};
  }
  return largest;
}

Distance LikenessTest::usual_rounding(const Stretch& stretch) {
  const size_t length = std::max(stretch.layers[kCapture].size(), stretch.layers[kReplay].size());
  return scaled(distance_at_start(stretch), 4,
                coarser(roundoffs(stretch)) * std::sqrt(static_cast<double>(length)));
}

// The gradient of a ReLU or a pooling jumps when a value crosses zero or passes another.
bool LikenessTest::may_jump(const Stretch& stretch) const {
  return std::ranges::any_of(kSides, [&](size_t side) {
    const Run& run = runs_[side];
    return std::ranges::any_of(stretch.layers[side], [&](int64_t layer) {
      return run.is_backward(layer) || (run.decides(layer) && run.layer(layer).op != "max_pool");
    });
  });
}

LikenessTest::Case LikenessTest::open_case(const Both<TensorId>& views, const Stretch& stretch) {
  Case it{views, stretch, {}, roundoffs(stretch), {}};
  for (const size_t side : kSides) {
    it.stored[side] = stored_values(runs_[side], views[side]);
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
  for (const size_t side : kSides) exact[side] = recomputation(side, lead).run(*jobs[side]);
  if (!exact[kCapture] || !exact[kReplay]) return false;

  Distance noise = distance_between(*it.stored[lead], *exact[lead]);
  if (it.stored[lead]->is_sample()) noise.largest *= kTail;
  const double roundoff = coarser(it.roundoff);
  Likeness& likeness = it.likeness;
  likeness.allowed = scaled(noise, 3 * roundoff / it.roundoff[lead]);
  // The errors of a few elements may all be small by luck.
  const double least = (exact[lead]->count < 64 ? 2 * kTail : 2) * roundoff;
  likeness.allowed = {std::max(likeness.allowed.typical, least),
                      std::max(likeness.allowed.largest, 2 * kTail * roundoff)};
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
    const std::optional<Values> own = recomputed(plain, plain, it.views[plain]);
    const std::optional<Values> for_other =
        !own || it.stretch.starts.empty() ? own : recomputed(plain, other, it.views[plain]);
    if (!own || !for_other) continue;
    const double roundoff = coarser(it.roundoff);
    Distance noise =
        scaled(distance_between(*it.stored[plain], *own), roundoff / it.roundoff[plain]);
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
    if (!exceeds(likeness.measured, likeness.allowed)) {
      likeness.standing = Standing::kTested;
    } else if (is_gross || (is_far && !may_jump(it.stretch))) {
      likeness.standing = Standing::kDiffers;
    }
    likeness.obstacle = "only one side can be computed again in float64";
    return true;
  }
  return false;
}

void LikenessTest::judge_stored(Case& it) {
  Likeness& likeness = it.likeness;
  likeness.obstacle = likeness.stored ? "neither side can be computed again in float64"
                                      : "a bundle lacks the values";
  if (!likeness.stored) return;
  likeness.measured = *likeness.stored;
  likeness.allowed = usual_rounding(it.stretch);
  const Distance& allowed = likeness.allowed;
  const bool is_far = likeness.measured.typical > 64 * allowed.typical ||
                      likeness.measured.typical > std::max(2 * kGross, 4 * allowed.typical);
  if (!exceeds(likeness.measured, allowed) && likeness.measured.typical <= kGross / 4) {
    likeness.standing = Standing::kTested;
  } else if (is_far && it.stretch.is_whole && !may_jump(it.stretch)) {
    likeness.standing = Standing::kDiffers;
  }
}

Likeness LikenessTest::at_a_glance(const Both<TensorId>& views, const Stretch& stretch) {
  Case it = open_case(views, stretch);
  judge_stored(it);
  return it.likeness;
}

Likeness LikenessTest::of(const Both<TensorId>& views, const Stretch& stretch) {
  if (have_same_bits(runs_, views)) return {.standing = Standing::kTested, .stored = Distance{}};
  Case it = open_case(views, stretch);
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
  if (likeness.stored && !exceeds(*likeness.stored, close))
    return {.standing = Standing::kTested, .stored = likeness.stored};
  if (!recompute_both(it, true) && !recompute_one(it)) judge_stored(it);
  return likeness;
}

}  // namespace firstdiff::align
