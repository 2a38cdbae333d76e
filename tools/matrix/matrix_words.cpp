#include "tools/matrix/matrix_words.h"

#include <algorithm>
#include <set>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "tools/matrix/cell.h"

namespace firstdiff {
namespace {

std::string node_key(const Cell& cell) { return cell.node; }

std::string symptom_of(const CellGroup& cells) {
  std::set<std::string> symptoms;
  for (const Cell* cell : cells) {
    const StackResult& result = cell->result;
    const char* mild = result.note.empty() ? "other bits" : "not finite";
    symptoms.insert(is_failure(result.verdict) ? name_of(result.verdict) : mild);
  }
  return join(std::vector(symptoms.begin(), symptoms.end()), " or ");
}

bool fail_alike(const CellGroup& cells) {
  return std::ranges::all_of(
      cells, [&](const Cell* cell) { return cell->result.fails_like(cells[0]->result); });
}

std::string pattern_words(const MatrixFinding& finding) {
  const int64_t cards = count_distinct(finding.cells, card_key);
  const std::string noun = finding.cells[0]->device == "cpu" ? "processor" : "card";
  const std::string those = cards == 1 ? "that " + noun : text("those {} {}s", cards, noun);
  const bool one_stack = count_distinct(finding.cells, software_key) == 1;
  const char* stacks = one_stack ? "that stack" : "those stacks";
  switch (finding.pattern) {
    case FaultPattern::kCard:
      return text(
          "on {} alone: hardware suspected{}", those,
          finding.cells[0]->node.empty() ? ", if the other reports are from other cards" : "");
    case FaultPattern::kLink: {
      std::vector<std::string> links;
      for (const Cell* cell : finding.cells) links.push_back(cell->link);
      return text("in a copy from {}: hardware suspected", some_of(links, 2));
    }
    case FaultPattern::kNode:
      return text(
          "on every card of {}: its hardware or its set-up is suspected",
          count_distinct(finding.cells, node_key) == 1 ? "that node alone" : "each of those nodes");
    case FaultPattern::kStack:
      return text("with {} and not with another: the fault follows the stack{}", stacks,
                  cards == 1 ? text(", on the one {} that shows it", noun) : "");
    case FaultPattern::kModel:
      return "on every card of that model and not on another: the fault follows the model, as a "
             "library's would";
    case FaultPattern::kStackOnModel:
      return text("with {} on that {} only: the fault follows the stack there", stacks,
                  cards == 1 ? noun : "model");
    case FaultPattern::kStackOnCard:
      return text("only with {} on {}: it follows neither by itself, and may come and go", stacks,
                  those);
    case FaultPattern::kComesAndGoes:
      return "but right in another run on the same card and stack: it comes and goes";
    case FaultPattern::kScattered:
      return "on some cards of one model and stack: it follows neither, and may come and go";
    case FaultPattern::kMild:
      return text("on {} alone: that is no sign of broken hardware, and the cause is not known",
                  those);
    case FaultPattern::kEverywhere: return "on every card and stack that ran: it follows neither";
    case FaultPattern::kEveryCard:
      if (!fail_alike(finding.cells))
        return text("on every {0} that ran, but not alike: a {0} may have a fault of its own",
                    noun);
      return text("on every {} that ran, all with one stack: it does not single out a {}", noun,
                  noun);
    case FaultPattern::kEveryStack:
      return text("with every stack, on the only {} that ran: it, or what the stacks share", noun);
    case FaultPattern::kAlone: return "on the only card and stack that ran: either may be at fault";
    case FaultPattern::kCardOrModel:
      return text("where another model is right: {} and the model cannot be told apart", those);
    case FaultPattern::kCardOrStack:
      return text("with {} and not with another: but a {} that fails at times would look the same",
                  stacks, noun);
    default:
      return "but what is right differs in both card and stack, or in its options: the cause is "
             "not known";
  }
}

std::string doctor_command(const Matrix& matrix, const Cell& cell, bool whole_node) {
  if (cell.node.empty()) return "firstdiff doctor, on the machine that wrote " + cell.file;
  if (!cell.device.starts_with("cuda:")) return "";
  std::string command = "firstdiff doctor";
  if (!whole_node) {
    command = cell.card.empty() ? text("{} --device {}", command, shell_word(cell.device))
                                : text("CUDA_VISIBLE_DEVICES={} {} --device cuda:0",
                                       shell_word(cell.card), command);
  }
  return matrix.gathered ? text("{}, on {}", command, cell.node) : command;
}

}  // namespace

std::string card_text(const Matrix& matrix, const Cell& cell) {
  if (cell.node.empty()) return cell.file;
  const std::string device =
      cell.card.empty() ? cell.device : text("{} (GPU {})", cell.device, cell.card);
  if (!matrix.gathered) return device.empty() ? "this machine" : device;
  return device.empty() ? cell.node : text("{} {}", cell.node, device);
}

std::string some_of(const std::vector<std::string>& names, size_t most) {
  constexpr size_t kLongestMember = 60;
  std::set<std::string> seen;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (seen.insert(name).second && shown.size() < most)
      shown.push_back(sanitized(name, kLongestMember));
  }
  return join(shown, ", ") + (seen.size() > most ? text(" and {} more", seen.size() - most) : "");
}

std::string finding_text(const MatrixFinding& finding) {
  return text("{}, {}", symptom_of(finding.cells), pattern_words(finding));
}

std::string step_after(const Matrix& matrix, const MatrixFinding& finding) {
  switch (finding.pattern) {
    case FaultPattern::kCard:
    case FaultPattern::kNode:
    case FaultPattern::kCardOrModel:
    case FaultPattern::kCardOrStack:
    case FaultPattern::kEveryStack:
      return doctor_command(matrix, *finding.cells[0], finding.pattern == FaultPattern::kNode);
    case FaultPattern::kLink: return doctor_command(matrix, *finding.cells[0], true);
    case FaultPattern::kStack:
    case FaultPattern::kStackOnModel:
      return "firstdiff bisect, with a good and a bad stack on a card that fails";
    case FaultPattern::kModel:
    case FaultPattern::kEveryCard: return "try another stack on a card that fails";
    case FaultPattern::kStackOnCard:
    case FaultPattern::kComesAndGoes:
    case FaultPattern::kScattered: return "run it again with --repeat 10";
    case FaultPattern::kEverywhere: return "firstdiff reduce, for a small case to report";
    case FaultPattern::kMild: return "firstdiff compare, on a card that fails";
    case FaultPattern::kAlone: return "add a stack, or another card of the same model";
    default: return "run the same stacks on every card, with the same driver and options";
  }
}

std::vector<std::string> matrix_notes(const Matrix& matrix) {
  std::vector<std::string> notes;
  const std::vector<Cell>& cells = matrix.cells;
  if (std::ranges::any_of(cells, [](const Cell& cell) { return cell.ran() && cell.node.empty(); }))
    notes.emplace_back("a report of `compare` names no card, so each counts as a card of its own");
  for (const Note& note : matrix.notes) notes.push_back(note.sentence());
  std::map<std::string, std::vector<std::string>> remarks;
  for (const Cell& cell : cells) {
    const std::string& stack = cell.result.name;
    const std::string where = stack.empty() ? card_text(matrix, cell) : stack;
    if (!cell.result.mixture.empty()) remarks[cell.result.mixture].push_back(where);
    for (const auto& [what, layer] : cell.result.substituted)
      remarks[text("substituted: {} ({})", what, layer)].push_back(where);
  }
  for (const auto& [remark, names] : remarks) notes.push_back(some_of(names, 2) + ": " + remark);
  return notes;
}

}  // namespace firstdiff
