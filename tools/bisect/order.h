// Putting stacks in the order of their versions.
#pragma once

#include "tools/bisect/bisection.h"

namespace firstdiff {

/// What a stack is sorted by.
struct Rank {
  enum class Source { kSpec, kLoaded, kFailedToLoad };

  Versions versions;  ///< Those of its specs, if any, and over them those that it loaded.
  Source source = Source::kSpec;
};

struct StackOrder {
  std::vector<int64_t> placed;    ///< The oldest first.
  std::vector<int64_t> unplaced;  ///< They failed to load, and no spec tells their place.
};

/// By the first component that all have and in which they differ, and ties again in that way.
StackOrder order_of(const std::vector<Rank>& ranks);

/// Whether those that did not fail to load have a version of the same component.
bool share_a_component(const std::vector<Rank>& ranks);

/// One whose specs leave its place open, such as 9.* beside 9.1, and which must be loaded.
std::optional<int64_t> first_unsettled(const std::vector<Rank>& ranks);

}  // namespace firstdiff
