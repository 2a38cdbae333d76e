#include "tools/bisect/candidate_stack.h"

#include <algorithm>

#include "base/process.h"
#include "capture/pytorch/python_choice.h"
#include "capture/stacks/discovery.h"
#include "compare/report/sanitized.h"
#include "tools/stacks/inspected_stack.h"

namespace firstdiff {

CandidateStack candidate_named(const std::string& typed, const ReplayTask& task,
                               bool from_pytorch) {
  CandidateStack candidate{.result = {typed}};
  std::error_code ignored;
  if (std::filesystem::is_directory(typed, ignored)) {
    candidate.place.folders = {typed};
  } else if (is_program(typed)) {
    candidate.place.python = typed;
  } else if ((candidate.packages = PackageStack::parse(typed, task.python.python))) {
    candidate.place = candidate.packages->place();
    candidate.sort_key.versions = candidate.result.versions = candidate.packages->versions();
  } else {
    fail(
        "the stack '{}' is no folder, no program that can be run, and no package spec such as "
        "nvidia-cudnn-cu13==9.14.* or cudnn=8.9",
        typed);
  }
  if (!candidate.place.python.empty() && (!from_pytorch || task.python.native)) {
    fail("the stack '{}' is a Python, but {}; name its environment's folder instead", typed,
         from_pytorch ? "--native runs none" : "the bundle was not recorded from PyTorch");
  }
  if (candidate.place.python.empty() && task.device == "cpu")
    fail("the stack '{}' has only CUDA libraries, which --device cpu would never call", typed);
  return candidate;
}

StackPlace completed_place(const StackPlace& place, const ReplayTask& task,
                           const Supervision& supervision) {
  StackPlace whole{supervision.stacks, place.python.empty() ? task.python.python : place.python};
  whole.folders.insert(whole.folders.end(), place.folders.begin(), place.folders.end());
  return whole;
}

std::string download_commands(const std::vector<CandidateStack>& candidates) {
  std::string commands;
  for (const CandidateStack& candidate : candidates) {
    if (!candidate.packages || candidate.packages->is_fetched()) continue;
    commands += "\n ";
    for (const std::string& word : candidate.packages->command())
      commands += " " + shell_word(word);
  }
  return commands;
}

bool needs_gpu(const Recording& recording, const ReplayTask& task) {
  // A build without CUDA lists no GPU, but PyTorch may still find one.
  if (FIRSTDIFF_HAS_CUDA == 0 && has_framework_calls(recording.graph)) return false;
  return !recording.stack.driver.empty() && task.device != "cpu";
}

std::string unfetched_note(const std::string& why_no_gpu) {
  return "not fetched: the bundle needs a GPU, but " + why_no_gpu;
}

StackDescription choose_shared_python(std::vector<CandidateStack>& candidates, ReplayTask& task,
                                      const Supervision& supervision, Notes& notes) {
  const auto is_python = [](const CandidateStack& each) { return !each.place.python.empty(); };
  if (task.python.native) notes.emplace_back(pytorch::kNativeNote);
  if (task.python.native || std::ranges::all_of(candidates, is_python)) return {};
  if (!task.python.python.empty())
    return inspect_stack("", {.python = task.python.python}, supervision).loaded;
  InspectedStack inspected;
  try {
    pytorch::start_default_python(
        [&](const std::string& python) {
          inspected = inspect_stack(python, {.python = python}, supervision);
          if (!inspected.problem.empty()) throw StackUnavailable(inspected.problem);
          task.python.python = python;
        },
        notes);
  } catch (const Stopped& lack) {
    if (std::ranges::any_of(candidates, is_python))
      fail("the stacks that are not Pythons need one to run in, but {}; name it with --python",
           inspected.problem);
    for (CandidateStack& candidate : candidates) {
      candidate.packages.reset();
      candidate.sort_key.source = SortKey::Source::kFailedToLoad;
      candidate.skip(lack.what());
    }
  }
  return inspected.loaded;
}

}  // namespace firstdiff
