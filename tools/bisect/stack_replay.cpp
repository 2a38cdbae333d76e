#include "tools/bisect/stack_replay.h"

#include "base/enum_names.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/identity.h"
#include "tools/bisect/candidate_stack.h"
#include "tools/common/run_flags.h"

namespace firstdiff {
namespace {

std::string bisection_identity(const ReplayTask& task, const StackDescription& python,
                               const Supervision& supervision, FailOn fail_on) {
  std::string files = file_identity(task.bundle.path);
  for (const std::filesystem::path& file : imported_files(task.python))
    files += file_identity(file);
  return text("{} {} {} {} {} {} {} {}", FIRSTDIFF_VERSION, to_bytes(task), name_of(fail_on),
              supervision.timeout.value_or(-1), std::filesystem::current_path().string(), files,
              stack_identity({}, python), machine_identity());
}

}  // namespace

StackReplayer::StackReplayer(ReplayTask task, const StackDescription& python,
                             Supervision supervision, FailOn fail_on, Bisection& bisection)
    : task_(std::move(task)),
      supervision_(std::move(supervision)),
      fail_on_(fail_on),
      bisection_(bisection),
      journal_(bisection_identity(task_, python, supervision_, fail_on)) {
  task_.options.judge = Judge::kReplay;
}

StackPlace StackReplayer::completed(const StackPlace& place) const {
  return completed_place(place, task_, supervision_);
}

InspectedStack StackReplayer::inspect(const std::string& name, const StackPlace& place) const {
  // Only the stack's own Python is started. A shared one would give the same answer for all.
  return inspect_stack(name, {completed(place).folders, place.python}, supervision_);
}

std::vector<std::filesystem::path> StackReplayer::folders_with(const std::string& library,
                                                               const StackPlace& place) const {
  const StackPlace whole = completed(place);
  if (whole.python.empty()) return whole.folders;
  const auto properties = inspect_stack("", whole, supervision_).loaded.properties;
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
  ReplayTask task = task_;
  Supervision supervision = supervision_;
  const StackPlace whole = completed(place);
  task.python.python = whole.python;
  supervision.stacks = whole.folders;
  ++runs;
  const Report report =
      supervise_replay(task, supervision,
                       fail_on_ == FailOn::kWrong ? ReplayEnd::kLastLayer : ReplayEnd::kFirstFault);
  for (const Note& note : report.notes) {
    if (note.kind == NoteKind::kReplayOption || note.kind == NoteKind::kMinusInfinity)
      add_once(bisection_.notes, note);
  }
  StackResult result = stack_result(report, fail_on_);
  result.name = name;
  // What made a stack unusable may be gone next time.
  if (result.status != StackStatus::kSkipped && !journal_.add(key, result))
    add_once(bisection_.notes, text("this bisection could not be resumed: {} cannot be written",
                                    cache_folder().string()));
  return result;
}

}  // namespace firstdiff
