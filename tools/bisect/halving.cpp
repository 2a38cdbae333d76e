#include "tools/bisect/halving.h"

#include <algorithm>

namespace firstdiff {

std::optional<int64_t> next_to_try(const std::vector<Standing>& standings) {
  std::vector<int64_t> open;
  for (int64_t i = 0; i < std::ssize(standings); ++i) {
    if (standings[i] != Standing::kSkipped) open.push_back(i);
  }
  if (open.empty()) return std::nullopt;
  for (const int64_t end : {open.front(), open.back()}) {
    if (standings[end] == Standing::kUntried) return end;
  }
  const Standing first = standings[open.front()];
  const auto changed = std::find_if(open.begin(), open.end(), [&](int64_t i) {
    return standings[i] != first && standings[i] != Standing::kUntried;
  });
  if (changed == open.end()) return std::nullopt;
  auto untried = changed;
  while (standings[*(untried - 1)] == Standing::kUntried) --untried;
  if (untried == changed) return std::nullopt;
  return *(untried + (changed - untried) / 2);
}

std::vector<Turn> turns_among(const std::vector<Standing>& standings) {
  std::vector<Turn> turns;
  int64_t last = -1;
  for (int64_t i = 0; i < std::ssize(standings); ++i) {
    if (standings[i] != Standing::kGood && standings[i] != Standing::kBad) continue;
    if (last >= 0 && standings[last] != standings[i]) turns.push_back({last, i});
    last = i;
  }
  if (turns.size() > 1 && standings[turns[0].newer] == Standing::kGood)
    std::swap(turns[0], turns[1]);
  return turns;
}

}  // namespace firstdiff
