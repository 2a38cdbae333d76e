#include "compare/report/notes.h"

#include <algorithm>
#include <map>

#include "base/enum_names.h"
#include "base/text.h"
#include "compare/report/words.h"
#include "compare/result/first_nan.h"

namespace firstdiff {
namespace {

/// Counts the layers that have each remark.
class Remarks {
 public:
  void add(const std::string& remark, const LayerReport& layer) {
    ++uses_.try_emplace(remark, Uses{&layer}).first->second.count;
  }

  /// One note for each remark, which names the first layer that has it.
  void append_to(std::vector<std::string>& notes) const {
    for (const auto& [remark, uses] : uses_) {
      notes.push_back(uses.count == 1
                          ? text("{} ({})", remark, uses.first->name)
                          : text("{} ({} and {} more)", remark, uses.first->name, uses.count - 1));
    }
  }

 private:
  struct Uses {
    const LayerReport* first = nullptr;
    int64_t count = 0;
  };
  std::map<std::string, Uses> uses_;
};

std::vector<std::string> remarks_of(const LayerRecord& record) {
  std::vector<std::string> remarks;
  const auto substituted = record.launch.settings.find("substituted");
  if (substituted != record.launch.settings.end())
    remarks.push_back("substituted: " + substituted->second);
  if (record.finding.verdict != Verdict::kIncomplete && record.status == LayerStatus::kRan &&
      !record.finding.note.empty())
    remarks.push_back(record.finding.note);
  return remarks;
}

void add_layer_remarks(const Report& report, std::vector<std::string>& notes) {
  Remarks remarks;
  for (const LayerReport& layer : report.layers) {
    for (const std::string& remark : remarks_of(layer.capture))
      remarks.add((layer.replay ? "capture: " : "") + remark, layer);
    if (!layer.replay) continue;
    for (const std::string& remark : remarks_of(*layer.replay))
      remarks.add("replay: " + remark, layer);
  }
  remarks.append_to(notes);
}

/// A layer's remarks, with the side only where the other side lacks that remark.
std::vector<std::string> merged_remarks(const LayerReport& layer) {
  std::vector<std::string> remarks = remarks_of(layer.capture);
  if (!layer.replay) return remarks;
  std::vector<std::string> in_replay = remarks_of(*layer.replay);
  for (std::string& remark : remarks) {
    if (std::erase(in_replay, remark) == 0) remark.insert(0, "capture: ");
  }
  for (const std::string& remark : in_replay) remarks.push_back("replay: " + remark);
  return remarks;
}

/// Whether the remark names a way of judging, and adds no reservation to that.
bool only_names_a_method(std::string_view remark) {
  for (const std::string_view side : {"capture: ", "replay: "}) {
    if (remark.starts_with(side)) remark.remove_prefix(side.size());
  }
  return remark.starts_with("judged ") && remark.find(';') == std::string_view::npos &&
         remark.find(" may share ") == std::string_view::npos;
}

void add_short_layer_remarks(const Report& report, std::vector<std::string>& notes) {
  Remarks remarks;
  int64_t with_own_method = 0;
  for (const LayerReport& layer : report.layers) {
    std::vector<std::string> own = merged_remarks(layer);
    if (!is_failure(layer.verdict) && std::erase_if(own, only_names_a_method) > 0)
      ++with_own_method;
    for (const std::string& remark : own) remarks.add(with_short_error(remark), layer);
  }
  remarks.append_to(notes);
  if (with_own_method > 0) {
    notes.push_back(text("{} {} judged with PyTorch's help; --json says how",
                         count_text(with_own_method, "layer"),
                         with_own_method == 1 ? "was" : "were"));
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

/// The first divergence stands for its own NaN, but may name another element.
bool has_untold_nonfinite(const Report& report) {
  const std::optional<FirstNan> nan = first_nan(report);
  if (!nan || nan->cause != NanCause::kKernel || nan->layer != first_divergence(report))
    return false;
  const ElementReport told = nan->layer->divergence.value_or(ElementReport{});
  return nan->found->place && nan->found->place != Place{told.output, told.position.value_or(-1)};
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

std::vector<std::string> run_notes(const Report& report) {
  std::vector<std::string> notes = sentences_of(report.notes);
  for (const Note& warning : report.capture_stack.warnings)
    notes.push_back("capture: " + warning.sentence());
  if (report.replay_stack) {
    for (const Note& warning : report.replay_stack->warnings)
      notes.push_back("replay: " + warning.sentence());
    add_environment_changes(report.capture_stack, *report.replay_stack, notes);
  }
  return notes;
}

}  // namespace

std::vector<std::string> all_notes(const Report& report) {
  std::vector<std::string> notes = run_notes(report);
  add_layer_remarks(report, notes);
  add_first_nonfinite(report, notes);
  return notes;
}

std::vector<std::string> short_notes(const Report& report) {
  std::vector<std::string> notes = run_notes(report);
  for (std::string& note : notes) note = with_short_error(note);
  add_short_layer_remarks(report, notes);
  if (has_untold_nonfinite(report)) add_first_nonfinite(report, notes);
  return notes;
}

}  // namespace firstdiff
