#include "cli/next_step.h"

#include <algorithm>

#include "base/enum_names.h"
#include "compare/report/inert.h"
#include "kernels/cpu/upload.h"
#include "tools/reduce/reducer.h"

namespace firstdiff::cli {
namespace {

std::string path_word(const std::filesystem::path& path) {
  return shell_word(path.native().starts_with('-') ? "./" + path.native() : path.native());
}

std::string place_words(const Job& job, const Supervision& supervision) {
  std::string words = job.device == "auto" ? "" : " --device " + shell_word(job.device);
  for (const std::filesystem::path& stack : supervision.stacks)
    words += " --stack " + path_word(stack);
  if (!job.python.python.empty()) words += " --python " + path_word(job.python.python);
  if (job.python.native) words += " --native";
  return words + tuning_words(job.replay.run);
}

std::string pack_words(const std::filesystem::path& bundle) {
  return text("pack {} -o {}", path_word(bundle),
              path_word(std::filesystem::path(bundle).replace_extension(".zip")));
}

std::string reduce_words(const std::filesystem::path& bundle) {
  return text("reduce {} -o {}", path_word(bundle),
              bundle.filename() == "small.h5" ? "smaller.h5" : "small.h5");
}

}  // namespace

std::string telling_words(const Job& job, const Supervision& supervision) {
  std::string words = tuning_words(job.replay.run) + (job.replay.chained ? " --chained" : "");
  if (supervision.timeout) words += text(" --timeout {}", *supervision.timeout);
  return words.empty() ? words : words.substr(1);
}

std::string tuning_words(const RunOptions& run) {
  const Tuning& tuning = run.tuning;
  std::string words = run.no_sync ? " --no-sync" : "";
  if (run.repeat > 1) words += text(" --repeat {}", run.repeat);
  if (tuning.cudnn_api != CudnnChoice::kAuto) words += " --cudnn-api " + name_of(tuning.cudnn_api);
  if (!tuning.conv_algorithm.empty()) words += " --conv-algorithm " + tuning.conv_algorithm;
  if (tuning.workspace_bytes) words += text(" --workspace {}", *tuning.workspace_bytes);
  if (tuning.copies == CopyRoute::kStaged) words += " --staged-copies";
  if (tuning.arrangement != Arrangement::kRecorded)
    words += " --layout " + name_of(tuning.arrangement);
  return words;
}

std::string rule_words(const ReplayOptions& replay) {
  std::string words = replay.chained ? " --chained" : "";
  if (replay.precision) words += " --precision " + name_of(*replay.precision);
  if (replay.settings != Settings::kRecorded) words += " --settings " + name_of(replay.settings);
  return words;
}

std::string next_step(const Report& report, const Job& job, const Supervision& supervision) {
  const ReplayOptions& replay = job.replay;
  const auto first = std::ranges::find_if(report.layers, fails_in_replay);
  if (job.task != Task::kReplay || replay.tolerance || first == report.layers.end()) return "";
  if (first->replay->finding.note.find(kChangedOnItsWay) != std::string::npos)
    return "Next: firstdiff doctor\n";
  const bool reduced = std::ranges::any_of(
      report.notes, [](const std::string& note) { return note.starts_with(kReducedFrom); });
  if (reduced && job.input.extension() == ".zip") return "";
  std::string line = "Next: firstdiff " + (reduced ? pack_words : reduce_words)(job.input) +
                     place_words(job, supervision) + rule_words(replay);
  for (const std::filesystem::path& file : job.weights) line += " --weights " + path_word(file);
  return line + "\n";
}

std::string step_after_reduce(const std::filesystem::path& reduced, const Job& job,
                              const Supervision& supervision) {
  return text("Next: firstdiff {}{}\n", pack_words(reduced), place_words(job, supervision));
}

}  // namespace firstdiff::cli
