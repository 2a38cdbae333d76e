// Putting stacks in the order of their versions.
#pragma once

#include "tools/bisect/bisection.h"

namespace firstdiff {

struct SortKey {
  enum class Source { kSpec, kLoaded, kFailedToLoad };

  Versions versions;  ///< From the specs, overridden by what really loaded.
  Source source = Source::kSpec;
};

struct StackOrder {
  std::vector<int64_t> placed;    ///< The oldest first.
  std::vector<int64_t> unplaced;  ///< Stacks that failed to load and have no usable spec.
};

/// Sorts by the first component that all have and in which they differ. Ties are sorted likewise.
StackOrder order_of(const std::vector<SortKey>& sort_keys);

/// Whether the stacks that did not fail to load all have a version for some one component.
bool share_a_component(const std::vector<SortKey>& sort_keys);

/// The first stack that must be loaded to be placed, such as 9.* beside 9.1.
std::optional<int64_t> first_with_vague_specs(const std::vector<SortKey>& sort_keys);

}  // namespace firstdiff
