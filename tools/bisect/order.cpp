#include "tools/bisect/order.h"

#include <algorithm>
#include <span>

#include "base/text.h"

namespace firstdiff {
namespace {

bool all_have(const std::vector<SortKey>& sort_keys, std::span<const int64_t> group,
              const char* component) {
  return std::ranges::all_of(group,
                             [&](int64_t i) { return sort_keys[i].versions.contains(component); });
}

void sort_group(const std::vector<SortKey>& sort_keys, std::span<int64_t> group) {
  for (const char* component : kComponents) {
    if (group.size() < 2 || !all_have(sort_keys, group, component)) continue;
    const auto older = [&](int64_t a, int64_t b) {
      return version_numbers(sort_keys[a].versions.at(component)) <
             version_numbers(sort_keys[b].versions.at(component));
    };
    std::ranges::stable_sort(group, older);
    if (!older(group.front(), group.back())) continue;
    for (auto tie = group.begin(); tie != group.end();) {
      const auto end = std::upper_bound(tie, group.end(), *tie, older);
      sort_group(sort_keys, {tie, end});
      tie = end;
    }
    return;
  }
}

/// The numbers of the first component that both have and in which they differ, if there is one.
/// A package's fourth number is its build, which the library itself does not report.
std::optional<std::array<std::vector<int64_t>, 2>> first_difference(const Versions& a,
                                                                    const Versions& b) {
  for (const char* component : kComponents) {
    if (!a.contains(component) || !b.contains(component)) continue;
    std::array numbers{version_numbers(a.at(component)), version_numbers(b.at(component))};
    for (std::vector<int64_t>& each : numbers) each.resize(std::min<size_t>(each.size(), 3));
    if (numbers[0] != numbers[1]) return numbers;
  }
  return std::nullopt;
}

std::vector<int64_t> not_failed(const std::vector<SortKey>& sort_keys) {
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < std::ssize(sort_keys); ++i) {
    if (sort_keys[i].source != SortKey::Source::kFailedToLoad) indices.push_back(i);
  }
  return indices;
}

}  // namespace

StackOrder order_of(const std::vector<SortKey>& sort_keys) {
  StackOrder order{not_failed(sort_keys)};
  sort_group(sort_keys, order.placed);
  for (int64_t i = 0; i < std::ssize(sort_keys); ++i) {
    if (sort_keys[i].source != SortKey::Source::kFailedToLoad) continue;
    const auto against = [&](int64_t other) {
      return first_difference(sort_keys[i].versions, sort_keys[other].versions);
    };
    if (std::none_of(order.placed.begin(), order.placed.end(), against)) {
      order.unplaced.push_back(i);
      continue;
    }
    const auto is_newer = [&](int64_t other) {
      const auto numbers = against(other);
      return numbers && numbers->front() < numbers->back();
    };
    order.placed.insert(std::ranges::find_if(order.placed, is_newer), i);
  }
  return order;
}

bool share_a_component(const std::vector<SortKey>& sort_keys) {
  return std::ranges::any_of(kComponents, [&](const char* component) {
    return all_have(sort_keys, not_failed(sort_keys), component);
  });
}

std::optional<int64_t> first_with_vague_specs(const std::vector<SortKey>& sort_keys) {
  const bool share = share_a_component(sort_keys);
  const std::vector<int64_t> open = not_failed(sort_keys);
  for (const int64_t i : open) {
    const auto may_be_either_side = [&](int64_t other) {
      const auto numbers = first_difference(sort_keys[i].versions, sort_keys[other].versions);
      if (!numbers) return other != i;
      const auto& [own, others] = *numbers;
      return std::mismatch(own.begin(), own.end(), others.begin(), others.end()).first == own.end();
    };
    if (sort_keys[i].source == SortKey::Source::kSpec &&
        (!share || std::ranges::any_of(open, may_be_either_side)))
      return i;
  }
  return std::nullopt;
}

}  // namespace firstdiff
