#include "compare/bisect/order.h"

#include <algorithm>
#include <charconv>
#include <compare>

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

bool is_older(const Versions& a, const Versions& b, const std::vector<std::string>& components) {
  for (const std::string& component : components) {
    const auto order = version_numbers(a.at(component)) <=> version_numbers(b.at(component));
    if (std::is_neq(order)) return std::is_lt(order);
  }
  return false;
}

}  // namespace firstdiff
