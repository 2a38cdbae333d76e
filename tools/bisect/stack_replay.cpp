#include "tools/bisect/stack_replay.h"

#include <algorithm>

#include "base/enum_names.h"
#include "capture/run/precision.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/identity.h"
#include "tools/bisect/contender.h"

namespace firstdiff {
namespace {

std::string bisection_identity(const Job& job, const StackDescription& python,
                               const Supervision& supervision, FailOn fail_on) {
  return text("{} {} {} {} {} {} {} {}", FIRSTDIFF_VERSION, encode_message(job), name_of(fail_on),
              supervision.timeout.value_or(-1), std::filesystem::current_path().string(),
              file_identity(job.input), stack_identity({}, python), machine_identity());
}

}  // namespace

StackReplayer::StackReplayer(Job job, const StackDescription& python, Supervision supervision,
                             FailOn fail_on, Bisection& bisection)
    : job_(std::move(job)),
      supervision_(std::move(supervision)),
      fail_on_(fail_on),
      bisection_(bisection),
      journal_(bisection_identity(job_, python, supervision_, fail_on)) {
  job_.task = Task::kReplay;
  job_.replay.judge = Judge::kReplay;
  job_.until_fault = fail_on != FailOn::kWrong;
}

StackPlace StackReplayer::completed(const StackPlace& place) const {
  return completed_place(place, job_, supervision_);
}

StackSurvey StackReplayer::survey(const std::string& name, const StackPlace& place) const {
  // Only a Python of its own is started: a shared one would be the same for all.
  return supervise_survey(name, {completed(place).folders, place.python}, supervision_);
}

std::vector<std::filesystem::path> StackReplayer::folders_with(const std::string& library,
                                                               const StackPlace& place) const {
  const StackPlace whole = completed(place);
  if (whole.python.empty()) return whole.folders;
  const auto properties = supervise_survey("", whole, supervision_).loaded.properties;
  const auto folder = properties.find(folder_property(library));
  if (folder == properties.end()) return whole.folders;
  return {folder->second};
}

StackResult StackReplayer::replay(const std::string& name, const std::string& key,
                                  const StackPlace& place, int64_t& runs) {
  if (const StackResult* earlier = journal_.find(key)) {
    ++bisection_.resumed;
    return *earlier;
  }
  Job job = job_;
  Supervision supervision = supervision_;
  const StackPlace whole = completed(place);
  job.python.python = whole.python;
  supervision.stacks = whole.folders;
  ++runs;
  const Report report = supervise_report(job, supervision);
  for (const std::string& sentence : report.notes) {
    if (sentence.starts_with("replayed with ") || sentence.starts_with(kMinusInfinityNote))
      note(sentence);
  }
  StackResult result = stack_result(report, fail_on_);
  result.name = name;
  // What made a stack unusable may be gone next time.
  if (result.standing != Standing::kSkipped && !journal_.add(key, result))
    note(
        text("this bisection could not be resumed: {} cannot be written", cache_folder().string()));
  return result;
}

void StackReplayer::note(const std::string& sentence) {
  std::vector<std::string>& notes = bisection_.notes;
  if (std::find(notes.begin(), notes.end(), sentence) == notes.end()) notes.push_back(sentence);
}

}  // namespace firstdiff
