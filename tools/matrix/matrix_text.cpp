#include <algorithm>
#include <set>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "tools/bisect/bisection_report.h"
#include "tools/matrix/attribution.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/matrix_report.h"
#include "tools/matrix/matrix_words.h"
#include "tools/matrix/outcome.h"

namespace firstdiff {
namespace {

constexpr size_t kMostOfAKind = 4;  ///< The limit for set-ups, groups, findings and notes.
constexpr size_t kMostMembers = 3;

std::string matrix_line(const std::string& raw) {
  constexpr size_t kLongestLine = 240;
  return sanitized(raw, kLongestLine) + "\n";
}

/// Each entry has one or more whole lines.
std::string first_entries(const std::vector<std::string>& entries, const char* noun) {
  std::string lines;
  for (size_t i = 0; i < std::min(entries.size(), kMostOfAKind); ++i) lines += entries[i];
  if (entries.size() <= kMostOfAKind) return lines;
  return lines + text("       and {}, which --json lists\n",
                      count_text(static_cast<int64_t>(entries.size() - kMostOfAKind), noun));
}

/// Gives "cuda:0, cuda:1 with old, new" if the group has every such pair, or else lists the pairs.
std::string members_text(const Matrix& matrix, const CellGroup& group) {
  std::vector<std::string> cards;
  std::vector<std::string> stacks;
  std::vector<std::string> pairs;
  for (const Cell* cell : group) {
    cards.push_back(card_text(matrix, *cell));
    stacks.push_back(cell->result.name);
    pairs.push_back(cards.back() + (stacks.back().empty() ? "" : " with " + stacks.back()));
  }
  const auto distinct = [](const std::vector<std::string>& names) {
    return std::set(names.begin(), names.end()).size();
  };
  if (std::ranges::count(stacks, "") > 0 || distinct(pairs) != distinct(cards) * distinct(stacks))
    return some_of(pairs, kMostMembers);
  return text("{} with {}", some_of(cards, kMostMembers), some_of(stacks, kMostMembers));
}

std::vector<std::string> settings_of(const Cell& cell) {
  std::vector<std::string> settings = cell.options;
  settings.insert(settings.end(), cell.variables.begin(), cell.variables.end());
  return settings;
}

/// The settings that not every replay had.
std::string own_settings(const Cell& cell, const std::map<std::string, int64_t>& uses,
                         int64_t replays) {
  std::vector<std::string> own;
  for (const std::string& setting : settings_of(cell)) {
    if (uses.at(setting) < replays) own.push_back(setting);
  }
  return some_of(own, 2);
}

std::string set_up_lines(const Matrix& matrix) {
  std::map<std::string, size_t> places;
  std::vector<CellGroup> set_ups;
  std::map<std::string, int64_t> uses;
  int64_t replays = 0;
  for (const Cell& cell : matrix.cells) {
    if (!cell.ran()) continue;
    ++replays;
    for (const std::string& setting : settings_of(cell)) ++uses[setting];
    const auto [place, is_new] =
        places.try_emplace(cell.model + software_key(cell), set_ups.size());
    (is_new ? set_ups.emplace_back() : set_ups[place->second]).push_back(&cell);
  }
  const auto failing = [](const CellGroup& cells) {
    return std::ranges::count_if(cells, &Cell::fails);
  };
  std::ranges::stable_sort(set_ups, std::greater(), failing);
  std::vector<std::string> entries;
  for (const CellGroup& cells : set_ups) {
    const Cell& cell = *cells[0];
    std::vector<std::string> parts{cell.model,
                                   cell.driver.empty() ? "" : "driver " + cell.driver,
                                   cell.result.name,
                                   versions_text(cell.result.versions),
                                   own_settings(cell, uses, replays),
                                   failing(cells) == 0 ? "" : text("({} bad)", failing(cells))};
    std::erase(parts, "");
    entries.push_back(matrix_line(text("{:>5} x {}", cells.size(), join(parts, "  "))));
  }
  return entries.empty() ? "" : first_entries(entries, "more set-up") + "\n";
}

/// Describes only what all cells of the group have in common.
std::string outcome_text(const CellGroup& group) {
  StackResult shared = group[0]->result;
  for (const Cell* cell : group) {
    if (cell->result.index != shared.index) shared.index.reset();
    if (cell->result.note != shared.note) shared.note.clear();
  }
  return status_text(shared);
}

std::string group_lines(const Matrix& matrix) {
  std::map<StackStatus, std::vector<std::string>> entries;
  for (const CellGroup& group : groups_of(matrix)) {
    entries[group[0]->result.status].push_back(matrix_line(
        text("{:>5}   {}  -  {}", group.size(), members_text(matrix, group), outcome_text(group))));
  }
  return first_entries(entries[StackStatus::kBad], "more bad group") +
         first_entries(entries[StackStatus::kSkipped], "more skipped group") +
         first_entries(entries[StackStatus::kGood], "more good group");
}

std::string verdict_line(const Matrix& matrix) {
  std::map<StackStatus, int64_t> counts;
  for (const Cell& cell : matrix.cells) ++counts[cell.result.status];
  return text("Verdict: {} ({} good, {} bad, {} skipped)\n", name_of(overall_verdict(matrix)),
              counts[StackStatus::kGood], counts[StackStatus::kBad], counts[StackStatus::kSkipped]);
}

}  // namespace

std::string render_matrix_text(const Matrix& matrix) {
  const std::vector<MatrixFinding> findings = findings_of(matrix);
  std::vector<std::string> conclusions;
  conclusions.reserve(findings.size());
  for (const MatrixFinding& finding : findings) {
    conclusions.push_back(
        matrix_line(text("{}: {}", members_text(matrix, finding.cells), finding_text(finding))));
  }
  std::vector<std::string> notes;
  for (const std::string& note : matrix_notes(matrix))
    notes.push_back(matrix_line("Note: " + note));
  const std::string step = findings.empty() ? "" : step_after(matrix, findings[0]);
  return set_up_lines(matrix) + group_lines(matrix) + "\n" +
         first_entries(conclusions, "more finding") + first_entries(notes, "more note") +
         verdict_line(matrix) + (step.empty() ? "" : matrix_line("Next: " + step));
}

}  // namespace firstdiff
