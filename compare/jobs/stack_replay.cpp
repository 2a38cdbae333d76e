#include "compare/jobs/stack_replay.h"

#include <algorithm>

#include "capture/stacks/cache.h"
#include "capture/stacks/identity.h"
#include "capture/stacks/survey.h"
#include "formats/names.h"

namespace firstdiff {
namespace {

std::string bisection_identity(const Job& job, const StackDescription& python,
                               const Supervision& supervision, FailOn fail_on) {
  return text("{} {} {} {} {} {} {} {}", FIRSTDIFF_VERSION, encode_message(job), name_of(fail_on),
              supervision.timeout.value_or(-1), std::filesystem::current_path().string(),
              file_identity(job.input), stack_identity({}, python), machine_identity());
}

/// The first layer of each kind of substitution, by that kind.
std::map<std::string, std::string> substitutions_in(const Report& report) {
  std::map<std::string, std::string> layers;
  for (const LayerReport& row : report.layers) {
    if (!row.replay) continue;
    const auto found = row.replay->launch.settings.find("substituted");
    if (found != row.replay->launch.settings.end()) layers.emplace(found->second, row.name);
  }
  return layers;
}

std::string first_nonfinite_layer(const Report& report) {
  for (const LayerReport& row : report.layers) {
    if (row.replay && row.replay->finding.first_nonfinite &&
        row.replay->finding.first_nonfinite != row.capture.finding.first_nonfinite)
      return row.name;
  }
  return "";
}

std::string why_incomplete(const Report& report) {
  for (const std::string& note : report.notes) {
    if (note.starts_with("the replay stopped")) return note;
  }
  for (const LayerReport& row : report.layers) {
    if (row.verdict == Verdict::kIncomplete) return text("layer '{}': {}", row.name, row.note);
  }
  return "not every layer was run and judged";
}

}  // namespace

Versions versions_in(const StackDescription& stack) {
  Versions versions;
  for (const char* component : kComponents) {
    if (std::string version = library_version(stack, component); !version.empty())
      versions[component] = std::move(version);
  }
  return versions;
}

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
  StackPlace whole{supervision_.stacks, place.python.empty() ? job_.python.python : place.python};
  whole.folders.insert(whole.folders.end(), place.folders.begin(), place.folders.end());
  return whole;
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
    if (sentence.starts_with("replayed with ")) note(sentence);
  }
  StackResult result = result_of(report);
  result.name = name;
  // What made a stack unusable may be gone next time.
  if (result.standing != Standing::kSkipped && !journal_.add(key, result))
    note(
        text("this bisection could not be resumed: {} cannot be written", cache_folder().string()));
  return result;
}

StackResult StackReplayer::result_of(const Report& report) const {
  const StackDescription stack = report.replay_stack.value_or(StackDescription{});
  StackResult result{.versions = versions_in(stack),
                     .standing = Standing::kSkipped,
                     .mixture = mixture_in(stack),
                     .substituted = substitutions_in(report)};
  const int code = exit_code(report, fail_on_);
  if (code == kExitIncomplete) {
    result.note = why_incomplete(report);
    return result;
  }
  result.standing = code == 0 ? Standing::kGood : Standing::kBad;
  result.verdict = overall_verdict(report);
  if (code == 0) return result;
  const Verdict least = fail_on_ == FailOn::kWrong ? Verdict::kWrong : Verdict::kPrecision;
  const auto failing = std::find_if(report.layers.begin(), report.layers.end(),
                                    [&](const LayerReport& row) { return row.verdict >= least; });
  const bool fails = failing != report.layers.end();
  if (!fails && nonfinite_on_one_side(report)) {
    result.note = "no layer fails, but a final output is not finite";
    result.layer = first_nonfinite_layer(report);
    return result;
  }
  const LayerReport& row = fails ? *failing : *first_bit_difference(report);
  result.verdict = row.verdict;
  result.layer = row.name;
  if (row.verdict == Verdict::kCrashed) result.note = row.replay.value().finding.note;
  const std::optional<ElementReport>& element = fails ? row.divergence : row.bit_difference;
  if (element && element->position) {
    const NamedType& output = row.outputs.at(element->output);
    result.tensor = output.name;
    result.index = coordinate(*element->position, output.type.shape);
  }
  return result;
}

void StackReplayer::note(const std::string& sentence) {
  std::vector<std::string>& notes = bisection_.notes;
  if (std::find(notes.begin(), notes.end(), sentence) == notes.end()) notes.push_back(sentence);
}

}  // namespace firstdiff
