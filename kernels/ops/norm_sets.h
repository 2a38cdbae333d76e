// The sets of elements that a normalisation sums over. Also compiled as GPU code.
#pragma once

#include "kernels/shapes/op.h"

namespace firstdiff::ops {

/// Sees a tensor as [outer, count, inner]. A set has one index on the middle axis.
struct Sets {
  /// Longer sets are summed in segments, so that one thread does not do all the work.
  static constexpr int64_t kSegment = 1024;

  int64_t outer = 0;
  int64_t count = 0;
  int64_t inner = 0;

  bool operator==(const Sets&) const = default;

  [[nodiscard]] int64_t length() const { return outer * inner; }
  [[nodiscard]] int64_t set_of(int64_t position) const { return position / inner % count; }

  /// Calls visit(position) for the members [first, end) of a set, as far as it has them.
  template <class Visit>
  void walk(int64_t set, int64_t first, int64_t end, const Visit& visit) const {
    end = math::min(end, length());
    if (first >= end) return;
    int64_t run = (first / inner * count + set) * inner;
    for (int64_t i = first, within = first % inner; i < end; ++i) {
      visit(run + within);
      if (++within < inner) continue;
      within = 0;
      run += count * inner;
    }
  }

  /// The size of a stage whose rows are segment().
  [[nodiscard]] int64_t segment_rows(const Context& context) const {
    return in_segments(context) ? count * segments() : 0;
  }

  template <class Term>
  [[nodiscard]] Row segment(int64_t row, const Term& term) const {
    const int64_t set = row % count;
    const int64_t first = row / count * kSegment;
    Sum part;
    walk(set, first, first + kSegment, [&](int64_t position) { part.add(term(set, position)); });
    return {part.total, part.squares};
  }

  /// The sum of term(set, position). Unless the arithmetic is thorough, `stage` has its segments.
  template <class Term>
  [[nodiscard]] Sum sum(const Context& context, int stage, int64_t set, const Term& term) const {
    if (!in_segments(context)) {
      return sum_of(context.arithmetic, [&](const auto& visit) {
        walk(set, 0, length(), [&](int64_t position) { visit(term(set, position)); });
      });
    }
    Sum all{.terms = length()};
    for (int64_t row = set; row < count * segments(); row += count) {
      all.total += context.table(stage, row, 0);
      all.squares += context.table(stage, row, 1);
    }
    return all;
  }

 private:
  [[nodiscard]] int64_t segments() const { return math::divide_up(length(), kSegment); }

  /// Imitating a running sum needs all its terms in order, so it cannot use segments.
  [[nodiscard]] bool in_segments(const Context& context) const {
    return segments() > 1 && !context.arithmetic.thorough &&
           context.arithmetic.trace.rounds_every == 0;
  }
};

/// Instance norm is group norm with a group for each channel.
enum class NormKind { kLayer, kRms, kGroup, kInstance, kBatch };

struct NormSets {
  Sets statistics;  ///< The elements that share a mean and a variance.
  Sets parameters;  ///< The elements that share a scale and a bias.
};

}  // namespace firstdiff::ops
