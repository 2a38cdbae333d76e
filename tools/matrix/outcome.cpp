#include "tools/matrix/outcome.h"

#include <algorithm>
#include <tuple>

namespace firstdiff {

std::vector<CellGroup> groups_of(const Matrix& matrix) {
  std::map<std::tuple<StackStatus, Verdict, std::string>, size_t> places;
  std::vector<CellGroup> groups;
  for (const Cell& cell : matrix.cells) {
    const StackResult& result = cell.result;
    const auto [place, is_new] = places.try_emplace(
        {result.status, result.verdict, cell.ran() ? result.layer : result.note}, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&cell);
  }
  const auto rank = [](const CellGroup& group) {
    return std::tuple(!group[0]->fails(), group[0]->passes(), -std::ssize(group));
  };
  std::ranges::stable_sort(groups, {}, rank);
  return groups;
}

Verdict overall_verdict(const Matrix& matrix) {
  Verdict verdict = matrix.cells.empty() ? Verdict::kIncomplete : Verdict::kIdentical;
  for (const Cell& cell : matrix.cells)
    verdict = std::max(verdict, cell.ran() ? cell.result.verdict : Verdict::kIncomplete);
  return verdict;
}

int exit_code(const Matrix& matrix) {
  if (std::ranges::any_of(matrix.cells, &Cell::fails)) return kExitFailure;
  const bool complete = !matrix.cells.empty() && std::ranges::all_of(matrix.cells, &Cell::passes);
  return complete ? 0 : kExitIncomplete;
}

}  // namespace firstdiff
