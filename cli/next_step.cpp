#include "cli/next_step.h"

#include <algorithm>

#include "compare/report/inert.h"

namespace firstdiff::cli {
namespace {

std::string path_word(const std::filesystem::path& path) {
  return shell_word(path.native().starts_with('-') ? "./" + path.native() : path.native());
}

}  // namespace

std::string next_step(const Report& report, const Job& job, const Supervision& supervision) {
  const auto replay_fails = [](const LayerReport& layer) {
    return layer.replay && is_failure(layer.replay->finding.verdict);
  };
  if (job.task != Task::kReplay ||
      std::none_of(report.layers.begin(), report.layers.end(), replay_fails))
    return "";
  std::string line = text("Next: firstdiff reduce {} -o {}", path_word(job.input),
                          job.input.filename() == "small.h5" ? "smaller.h5" : "small.h5");
  if (job.device != "auto") line += " --device " + shell_word(job.device);
  for (const std::filesystem::path& stack : supervision.stacks)
    line += " --stack " + path_word(stack);
  if (!job.python.python.empty()) line += " --python " + path_word(job.python.python);
  if (job.python.native) line += " --native";
  return line + "\n";
}

}  // namespace firstdiff::cli
