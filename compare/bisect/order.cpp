#include "compare/bisect/order.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace firstdiff {
namespace {

/// The leading numbers of "2.11.0+cu130" or "9.14.*".
std::vector<int64_t> version_numbers(const std::string& version) {
  std::vector<int64_t> numbers;
  const char* end = version.data() + version.size();
  for (const char* at = version.data(); at < end; ++at) {
    int64_t number = 0;
    const auto [next, error] = std::from_chars(at, end, number);
    if (error != std::errc()) break;
    numbers.push_back(number);
    at = next;
    if (at == end || *at != '.') break;
  }
  return numbers;
}

}  // namespace

std::vector<std::string> shared_components(const std::vector<Versions>& stacks) {
  std::vector<std::string> shared;
  for (const char* component : kComponents) {
    if (std::all_of(stacks.begin(), stacks.end(),
                    [&](const Versions& versions) { return versions.contains(component); }))
      shared.emplace_back(component);
  }
  return shared;
}

std::vector<size_t> version_order(const std::vector<Versions>& stacks) {
  std::vector<std::vector<std::vector<int64_t>>> keys(stacks.size());
  for (const std::string& component : shared_components(stacks)) {
    for (size_t i = 0; i < stacks.size(); ++i)
      keys[i].push_back(version_numbers(stacks[i].at(component)));
  }
  std::vector<size_t> order(stacks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return keys[a] < keys[b]; });
  return order;
}

}  // namespace firstdiff
