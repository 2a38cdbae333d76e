#include "tools/matrix/cell.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "kernels/core/device_copy.h"
#include "tools/bisect/stack_result.h"

namespace firstdiff {
namespace {

/// Variables that select a card are expected to differ between cards.
bool chooses_cards(const std::string& variable) {
  return variable.ends_with("_VISIBLE_DEVICES") || variable == "CUDA_DEVICE_ORDER";
}

}  // namespace

Cell cell_of(const Report& report, FailOn fail_on) {
  const StackDescription stack = report.replay_stack.value_or(StackDescription{});
  Cell cell{.model = stack.device, .driver = stack.driver, .result = stack_result(report, fail_on)};
  for (const Note& note : report.notes) {
    if (note.kind == NoteKind::kRunOptions) cell.options.push_back(note.detail);
    if (note.kind == NoteKind::kReplayOption || note.kind == NoteKind::kTolerance)
      cell.options.push_back(note.sentence());
  }
  // The result has a note only if no layer failed before the transfer did.
  if (report.stopped_by == NoteKind::kCorruptTransfer && !cell.result.note.empty()) {
    // No layer is to blame, but the card or its bus is.
    cell.result.status = StackStatus::kBad;
    cell.result.verdict = Verdict::kWrong;
    cell.link = "the host to a GPU";
  }
  const auto row = std::ranges::find(report.layers, cell.result.layer, &LayerReport::name);
  if (cell.fails() && row != report.layers.end() && row->op == kDeviceCopy && row->replay &&
      is_failure(row->verdict) && row->replay->launch.algorithm.starts_with(kCopyFrom))
    cell.link = row->replay->launch.algorithm.substr(kCopyFrom.size());
  for (const auto& [variable, value] : stack.environment) {
    if (!chooses_cards(variable)) cell.variables.push_back(text("{}={}", variable, value));
  }
  return cell;
}

Cell skipped_cell(std::string node, std::string file, std::string why) {
  return {.node = std::move(node),
          .file = std::move(file),
          .result = {.status = StackStatus::kSkipped, .note = std::move(why)}};
}

Cell missing_gpus(std::string node, int64_t listed, int64_t found) {
  return skipped_cell(
      std::move(node), "",
      text("Slurm lists {}, and the task found {}", count_text(listed, "GPU"), found));
}

std::string card_key(const Cell& cell) {
  if (cell.node.empty()) return "\n" + cell.file;
  return text("{}\n{}", cell.node, cell.card.empty() ? cell.device : "cuda:" + cell.card);
}

std::string software_key(const Cell& cell) {
  std::string key = text("{}\n{}\n{}", cell.result.name, cell.driver, cell.result.mixture);
  for (const auto& [component, version] : cell.result.versions)
    key += text("\n{} {}", component, version);
  return text("{}\n{}\n{}", key, join(cell.variables, "\n"), join(cell.options, "\n"));
}

int64_t count_distinct(const CellGroup& cells, std::string (*key)(const Cell&)) {
  std::set<std::string> keys;
  for (const Cell* cell : cells) keys.insert(key(*cell));
  return std::ssize(keys);
}

}  // namespace firstdiff
