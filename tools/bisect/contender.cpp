#include "tools/bisect/contender.h"

#include <algorithm>

#include "capture/pytorch/python_choice.h"
#include "capture/stacks/discovery.h"
#include "capture/worker/worker_process.h"
#include "compare/report/inert.h"

namespace firstdiff {

Contender contender_named(const std::string& typed, const Job& job, bool from_pytorch) {
  Contender contender{.result = {typed}};
  std::error_code ignored;
  if (std::filesystem::is_directory(typed, ignored)) {
    contender.place.folders = {typed};
  } else if (is_program(typed)) {
    contender.place.python = typed;
  } else if ((contender.packages = PackageStack::parse(typed, job.python.python))) {
    contender.place = contender.packages->place();
    contender.rank.versions = contender.result.versions = contender.packages->versions();
  } else {
    fail(
        "the stack '{}' is no folder, no program that can be run, and no package spec such as "
        "nvidia-cudnn-cu13==9.14.* or cudnn=8.9",
        typed);
  }
  if (!contender.place.python.empty() && (!from_pytorch || job.python.native)) {
    fail("the stack '{}' is a Python, but {}; name its environment's folder instead", typed,
         from_pytorch ? "--native runs none" : "the bundle was not recorded from PyTorch");
  }
  if (contender.place.python.empty() && job.device == "cpu")
    fail("the stack '{}' has only CUDA libraries, which --device cpu would never call", typed);
  return contender;
}

StackPlace completed_place(const StackPlace& place, const Job& job,
                           const Supervision& supervision) {
  StackPlace whole{supervision.stacks, place.python.empty() ? job.python.python : place.python};
  whole.folders.insert(whole.folders.end(), place.folders.begin(), place.folders.end());
  return whole;
}

std::string download_commands(const std::vector<Contender>& contenders) {
  std::string commands;
  for (const Contender& contender : contenders) {
    if (!contender.packages || contender.packages->is_fetched()) continue;
    commands += "\n ";
    for (const std::string& word : contender.packages->command())
      commands += " " + shell_word(word);
  }
  return commands;
}

bool needs_gpu(const Recording& recording, const Job& job) {
  // A build without CUDA lists no GPU, but PyTorch may still find one.
  if (FIRSTDIFF_HAS_CUDA == 0 && has_framework_calls(recording.graph)) return false;
  return !recording.stack.driver.empty() && job.device != "cpu";
}

std::string unfetched_note(const std::string& why_no_gpu) {
  return "not fetched: the bundle needs a GPU, but " + why_no_gpu;
}

StackDescription settle_python(std::vector<Contender>& contenders, Job& job,
                               const Supervision& supervision, std::vector<std::string>& notes) {
  const auto is_python = [](const Contender& each) { return !each.place.python.empty(); };
  if (job.python.native) notes.emplace_back(pytorch::kNativeNote);
  if (job.python.native || std::all_of(contenders.begin(), contenders.end(), is_python)) return {};
  if (!job.python.python.empty())
    return supervise_survey("", {.python = job.python.python}, supervision).loaded;
  StackSurvey survey;
  try {
    pytorch::start_default_python(
        [&](const std::string& python) {
          survey = supervise_survey(python, {.python = python}, supervision);
          if (!survey.problem.empty()) throw StackUnavailable(survey.problem);
          job.python.python = python;
        },
        notes);
  } catch (const Stopped& lack) {
    if (std::any_of(contenders.begin(), contenders.end(), is_python))
      fail("the stacks that are not Pythons need one to run in, but {}; name it with --python",
           survey.problem);
    for (Contender& contender : contenders) {
      contender.packages.reset();
      contender.rank.source = Rank::Source::kFailedToLoad;
      contender.result.standing = Standing::kSkipped;
      contender.result.note = lack.what();
    }
  }
  return survey.loaded;
}

}  // namespace firstdiff
