#include "compare/align/sequence_diff.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace firstdiff::align {
namespace {

using Keys = std::span<const uint64_t>;

constexpr size_t kLargestTable = 1 << 16;
constexpr int kDeepestSplit = 32;

Matches longest_common_subsequence(Keys a, Keys b) {
  const size_t width = b.size() + 1;
  std::vector<int32_t> longest((a.size() + 1) * width);
  const auto from = [&](size_t i, size_t j) -> int32_t& { return longest[i * width + j]; };
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = b.size(); j-- > 0;)
      from(i, j) = a[i] == b[j] ? from(i + 1, j + 1) + 1 : std::max(from(i + 1, j), from(i, j + 1));
  }
  Matches matches;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    if (a[i] == b[j]) {
      matches.emplace_back(i++, j++);
    } else {
      ++(from(i + 1, j) >= from(i, j + 1) ? i : j);
    }
  }
  return matches;
}

/// Pairs the k-th occurrences of the keys that are equally common on both sides. Without such keys
/// it takes those whose counts are nearest to each other.
Matches same_occurrences(Keys a, Keys b) {
  std::unordered_map<uint64_t, std::array<std::vector<int64_t>, 2>> places;
  for (int64_t i = 0; i < std::ssize(a); ++i) places[a[i]][0].push_back(i);
  for (int64_t j = 0; j < std::ssize(b); ++j) places[b[j]][1].push_back(j);
  std::erase_if(places,
                [](const auto& it) { return it.second[0].empty() || it.second[1].empty(); });
  const auto surplus = [](const auto& it) {
    return std::abs(std::ssize(it.second[0]) - std::ssize(it.second[1]));
  };
  Matches matches;
  if (places.empty()) return matches;
  const int64_t least = surplus(*std::ranges::min_element(places, {}, surplus));
  for (const auto& entry : places) {
    const auto& [in_a, in_b] = entry.second;
    for (size_t k = 0; surplus(entry) == least && k < std::min(in_a.size(), in_b.size()); ++k)
      matches.emplace_back(in_a[k], in_b[k]);
  }
  std::ranges::sort(matches);
  return matches;
}

/// The most matches that do not cross. They are sorted by their first positions.
Matches longest_rising(const Matches& matches) {
  std::vector<int64_t> ends;  // For each length, the match that ends such a chain earliest.
  std::vector<int64_t> before(matches.size());
  for (int64_t i = 0; i < std::ssize(matches); ++i) {
    const auto at = std::ranges::lower_bound(ends, matches[i].second, {},
                                             [&](int64_t end) { return matches[end].second; });
    before[i] = at == ends.begin() ? -1 : *(at - 1);
    (at == ends.end() ? ends.emplace_back() : *at) = i;
  }
  Matches chain;
  for (int64_t i = ends.empty() ? -1 : ends.back(); i >= 0; i = before[i])
    chain.push_back(matches[i]);
  std::ranges::reverse(chain);
  return chain;
}

void add_matches(Keys a, Keys b, std::pair<int64_t, int64_t> start, int depth, Matches& all) {
  if (a.empty() || b.empty() || depth > kDeepestSplit) return;
  const bool is_small = a.size() * b.size() <= kLargestTable;
  const Matches found =
      is_small ? longest_common_subsequence(a, b) : longest_rising(same_occurrences(a, b));
  int64_t next_a = 0;
  int64_t next_b = 0;
  const auto fill_up_to = [&](int64_t i, int64_t j) {
    if (is_small || found.empty()) return;
    add_matches(a.subspan(next_a, i - next_a), b.subspan(next_b, j - next_b),
                {start.first + next_a, start.second + next_b}, depth + 1, all);
  };
  for (const auto& [i, j] : found) {
    fill_up_to(i, j);
    all.emplace_back(start.first + i, start.second + j);
    next_a = i + 1;
    next_b = j + 1;
  }
  fill_up_to(std::ssize(a), std::ssize(b));
}

}  // namespace

Matches match_sequences(Keys a, Keys b) {
  Matches all;
  add_matches(a, b, {0, 0}, 0, all);
  return all;
}

}  // namespace firstdiff::align
