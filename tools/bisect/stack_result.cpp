#include "tools/bisect/stack_result.h"

#include "base/text.h"
#include "capture/stacks/place.h"

namespace firstdiff {
namespace {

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
  if (const Note* stop = find_note(report.notes, NoteKind::kReplayStopped)) return stop->sentence();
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

StackResult stack_result(const Report& report, FailOn fail_on) {
  const StackDescription stack = report.replay_stack.value_or(StackDescription{});
  StackResult result{.versions = versions_in(stack),
                     .status = StackStatus::kSkipped,
                     .mixture = mixture_in(stack),
                     .substituted = substitutions_in(report)};
  const auto [kind, layer] = outcome_of(report, fail_on);
  if (kind == Outcome::Kind::kIncomplete) {
    result.note = why_incomplete(report);
    return result;
  }
  result.status = kind == Outcome::Kind::kPassed ? StackStatus::kGood : StackStatus::kBad;
  result.verdict = overall_verdict(report);
  if (kind == Outcome::Kind::kNonfiniteOutput) {
    result.note = "no layer fails, but a final output is not finite";
    result.layer = first_nonfinite_layer(report);
  }
  if (layer == nullptr) return result;
  const LayerReport& row = *layer;
  result.verdict = row.verdict;
  result.layer = row.name;
  if (row.verdict == Verdict::kCrashed) result.note = row.replay.value().finding.note;
  const std::optional<ElementReport>& element =
      kind == Outcome::Kind::kLayerFails ? row.divergence : row.bit_difference;
  if (element && element->position) {
    const NamedType& output = row.outputs.at(element->output);
    result.tensor = output.name;
    result.index = coordinate(*element->position, output.type.shape);
  }
  return result;
}

}  // namespace firstdiff
