#include "tools/common/option_words.h"

#include "base/enum_names.h"
#include "compare/report/sanitized.h"

namespace firstdiff {

std::string path_word(const std::filesystem::path& path) {
  return shell_word(path.native().starts_with('-') ? "./" + path.native() : path.native());
}

std::string place_words(const ReplayTask& replay, const Supervision& supervision) {
  std::string words = replay.device == "auto" ? "" : " --device " + shell_word(replay.device);
  for (const std::filesystem::path& stack : supervision.stacks)
    words += " --stack " + path_word(stack);
  if (!replay.python.python.empty()) words += " --python " + path_word(replay.python.python);
  for (const std::string& module : replay.python.imports) words += " --import " + path_word(module);
  if (replay.python.native) words += " --native";
  return words + tuning_words(replay.options.run);
}

std::string shareable_import_words(const ReplayTask& replay) {
  std::string words;
  for (const std::filesystem::path module : replay.python.imports)
    words += " --import " + path_word(module.filename());
  return words;
}

std::string replay_words(const ReplayTask& replay, const Supervision& supervision) {
  std::string words = place_words(replay, supervision) + rule_words(replay.options);
  for (const std::filesystem::path& file : replay.bundle.weights)
    words += " --weights " + path_word(file);
  return words;
}

std::string reduce_words(const std::filesystem::path& bundle) {
  return text("reduce {} -o {}", path_word(bundle),
              bundle.filename() == "small.h5" ? "smaller.h5" : "small.h5");
}

std::string pack_words(const std::filesystem::path& bundle) {
  std::filesystem::path zip = bundle;
  zip.replace_extension(bundle.extension() == ".zip" ? ".new.zip" : ".zip");
  return text("pack {} -o {}", path_word(bundle), path_word(zip));
}

std::string verdict_changing_words(const ReplayTask& replay, const Supervision& supervision) {
  std::string words =
      tuning_words(replay.options.run) + (replay.options.chained ? " --chained" : "");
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

}  // namespace firstdiff
