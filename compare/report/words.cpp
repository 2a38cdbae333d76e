#include "compare/report/words.h"

#include <algorithm>
#include <map>

#include "base/enum_names.h"
#include "base/text.h"
#include "compare/report/sanitized.h"
#include "compare/result/first_nan.h"

namespace firstdiff {
namespace {

/// One line for each kind of remark, naming the first layer that has it.
void add_layer_remarks(const Report& report, std::vector<std::string>& notes) {
  struct Remark {
    std::string first;
    int64_t count = 0;
  };
  std::map<std::string, Remark> remarks;
  for (const LayerReport& layer : report.layers) {
    const auto add = [&](const LayerRecord& record, const char* side) {
      const auto count = [&](const std::string& remark) {
        ++remarks.try_emplace(text("{}{}", side, remark), Remark{layer.name}).first->second.count;
      };
      const auto substituted = record.launch.settings.find("substituted");
      if (substituted != record.launch.settings.end()) count("substituted: " + substituted->second);
      if (record.finding.verdict != Verdict::kIncomplete && record.status == LayerStatus::kRan &&
          !record.finding.note.empty()) {
        count(record.finding.note);
      }
    };
    add(layer.capture, layer.replay ? "capture: " : "");
    if (layer.replay) add(*layer.replay, "replay: ");
  }
  for (const auto& [remark, where] : remarks) {
    notes.push_back(where.count == 1
                        ? text("{} ({})", remark, where.first)
                        : text("{} ({} and {} more)", remark, where.first, where.count - 1));
  }
}

void add_first_nonfinite(const Report& report, std::vector<std::string>& notes) {
  const std::optional<FirstNan> nan = first_nan(report);
  if (!nan) return;
  const LayerReport& layer = *nan->layer;
  std::string note = "the first NaN or infinity is in " + layer.name;
  if (const std::optional<Place>& place = nan->found->place)
    note += ", at " +
            index_text(coordinate(place->position, layer.outputs.at(place->output).type.shape));
  if (layer.replay)
    note += nan->side == Side::kBoth ? ", on both sides" : text(", in the {}", name_of(nan->side));
  const bool is_right = nan->cause == NanCause::kMathematics || nan->cause == NanCause::kInput;
  notes.push_back(note + (is_right ? "; it is no fault of that layer" : ""));
}

void add_environment_changes(const StackDescription& before, const StackDescription& after,
                             std::vector<std::string>& notes) {
  if (before.backend != "cuda" || after.backend != "cuda") return;
  auto names = before.environment;
  names.insert(after.environment.begin(), after.environment.end());
  for (const auto& entry : names) {
    // A native run does not record PyTorch's variables.
    const bool shared = entry.first.starts_with("CU") || entry.first.starts_with("NV");
    if (!shared && before.properties.contains("python") != after.properties.contains("python"))
      continue;
    const auto value = [&](const StackDescription& stack) {
      const auto found = stack.environment.find(entry.first);
      return found == stack.environment.end() ? "unset" : text("'{}'", found->second);
    };
    if (value(before) != value(after)) {
      notes.push_back(text("{} was {} at capture and {} in the replay", entry.first, value(before),
                           value(after)));
    }
  }
}

}  // namespace

std::string stack_text(const StackDescription& stack) {
  if (stack.backend == "recorded")
    return "recorded by " + (stack.device.empty() ? "another runtime" : sanitized(stack.device));
  if (stack.backend.empty()) return "not started";
  std::vector<std::string> parts{stack.backend == "cpu" ? "CPU, " + stack.device : stack.device};
  if (!stack.driver.empty()) parts.push_back("driver " + stack.driver);
  for (const char* name : {"PyTorch", "cuBLAS", "cuDNN", "OpenBLAS"}) {
    for (const LibraryFile& library : stack.libraries) {
      if (library.name == name) parts.push_back(text("{} {}", name, library.version));
    }
  }
  return sanitized(join(parts, "  "));
}

std::string launch_text(const Launch& launch) {
  return launch.algorithm.empty() ? launch.library
                                  : text("{} {}", launch.library, launch.algorithm);
}

std::string origin_line(const Report& report, const LayerReport& layer) {
  if (!layer.origin) return "";
  const auto& [step, module, source, node, loss_scaled] = *layer.origin;
  std::vector<std::string> parts;
  if (report.rank) parts.push_back(text("rank {}", *report.rank));
  if (step) parts.push_back(text("step {}", *step));
  if (!module.empty()) parts.push_back("module " + sanitized_name(module));
  if (!node.empty()) parts.push_back(sanitized_name(node));
  if (!source.empty())
    parts.push_back((node.empty() ? "" : "the gradient of ") + sanitized_name(source));
  return parts.empty() ? "" : text("  Where: {}\n", join(parts, ", "));
}

std::vector<std::string> all_notes(const Report& report) {
  std::vector<std::string> notes = sentences_of(report.notes);
  for (const Note& warning : report.capture_stack.warnings)
    notes.push_back("capture: " + warning.sentence());
  if (report.replay_stack) {
    for (const Note& warning : report.replay_stack->warnings)
      notes.push_back("replay: " + warning.sentence());
    add_environment_changes(report.capture_stack, *report.replay_stack, notes);
  }
  add_layer_remarks(report, notes);
  add_first_nonfinite(report, notes);
  return notes;
}

std::string table_text(const std::vector<std::vector<std::string>>& rows,
                       const std::string& indent) {
  constexpr size_t kWidest = 56;  // Keeps one long name from widening every row.
  constexpr size_t kLongestCell = 2 * kLongestName + 4;  // A range of layers has two names.
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(sanitized(row[i], kLongestCell).size(), kWidest));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line = indent;
    for (size_t i = 0; i < row.size(); ++i)
      line += text("{:<{}}  ", sanitized(row[i], kLongestCell), widths[i]);
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace firstdiff
