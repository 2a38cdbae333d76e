#include "tools/bisect/halving.h"

#include <algorithm>

namespace firstdiff {

std::optional<int64_t> next_to_try(const std::vector<StackStatus>& statuses) {
  std::vector<int64_t> open;
  for (int64_t i = 0; i < std::ssize(statuses); ++i) {
    if (statuses[i] != StackStatus::kSkipped) open.push_back(i);
  }
  if (open.empty()) return std::nullopt;
  for (const int64_t end : {open.front(), open.back()}) {
    if (statuses[end] == StackStatus::kUntried) return end;
  }
  const StackStatus first = statuses[open.front()];
  const auto changed = std::ranges::find_if(open, [&](int64_t i) {
    return statuses[i] != first && statuses[i] != StackStatus::kUntried;
  });
  if (changed == open.end()) return std::nullopt;
  auto untried = changed;
  while (statuses[*(untried - 1)] == StackStatus::kUntried) --untried;
  if (untried == changed) return std::nullopt;
  return *(untried + (changed - untried) / 2);
}

std::vector<Transition> transitions_among(const std::vector<StackStatus>& statuses) {
  std::vector<Transition> transitions;
  int64_t last = -1;
  for (int64_t i = 0; i < std::ssize(statuses); ++i) {
    if (statuses[i] != StackStatus::kGood && statuses[i] != StackStatus::kBad) continue;
    if (last >= 0 && statuses[last] != statuses[i]) transitions.push_back({last, i});
    last = i;
  }
  if (transitions.size() > 1 && statuses[transitions[0].newer] == StackStatus::kGood)
    std::swap(transitions[0], transitions[1]);
  return transitions;
}

}  // namespace firstdiff
