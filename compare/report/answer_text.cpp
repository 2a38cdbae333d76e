// Why the outputs of two recordings differ, in a few sentences.
#include <algorithm>

#include "base/text.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "compare/result/verdict.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

constexpr size_t kMostSources = 5;

std::string module_text(const std::string& module) {
  return module.empty() ? "code outside the model's submodules"
                        : "module " + sanitized_name(module);
}

std::string cause_line(const ProgramDifference& difference) {
  const std::string where = module_text(difference.module);
  switch (difference.cause) {
    case Cause::kWeights: return text("The two runs have different weights, first in {}.\n", where);
    case Cause::kInputs: return text("The two runs have different inputs, first in {}.\n", where);
    case Cause::kRandom:
      return text("The two runs draw different random numbers, first in {}.\n", where);
    default: return text("The two programs compute different things in {}.\n", where);
  }
}

std::string source_lines(const std::vector<SourceDifference>& sources) {
  std::string lines;
  for (size_t i = 0; i < std::min(sources.size(), kMostSources); ++i) {
    const bool is_weight = sources[i].cause == Cause::kWeights;
    lines += text("  {} {}: {}\n", is_weight ? "Weight" : "Input", sanitized_name(sources[i].name),
                  sanitized(sources[i].how));
  }
  if (sources.size() > kMostSources)
    lines += text("  ... and {} more\n", sources.size() - kMostSources);
  return lines;
}

std::string harmless_lines(const Report& report) {
  std::string lines;
  if (report.differs_in_padding) {
    lines = text(
        "  That leaves out the places that the mask marks as padding. They differ, first in {}.\n",
        module_text(*report.differs_in_padding));
  }
  if (report.changed_sources.empty()) return lines;
  return lines + "These differ from the start, with no effect beyond rounding:\n" +
         source_lines(report.changed_sources);
}

std::string choice_line(const LayerReport& layer, const ChangedDecision& decision) {
  const NamedType& output = layer.outputs.at(decision.output);
  const std::string name = sanitized_name(layer.name);
  if (!decision.position) return text("{} decides differently in the two runs.\n", name);
  const auto value = [&](double chosen) {
    if (output.type.dtype != DType::kBool) return text("{:.17g}", chosen);
    return std::string(chosen != 0 ? "true" : "false");
  };
  const std::string place =
      element_count(output.type.shape) > 1
          ? " at " + index_text(coordinate(*decision.position, output.type.shape))
          : "";
  std::string subject = text("The result of {}{} is", name, place);
  if (decision.kind == DecisionKind::kToken) {
    subject = text("Token {}{} is", layer.origin.value_or(Origin{}).step.value_or(0) + 1, place);
  } else if (decision.kind != DecisionKind::kThreshold && decision.kind != DecisionKind::kOther) {
    subject = text("{}{} {}", name, place, decision.is_drawn ? "draws" : "picks");
  }
  return text("{} {} in the capture and {} in the replay.\n", subject, value(decision.capture),
              value(decision.replay));
}

std::string margin_line(const ChangedDecision& decision) {
  const char* verdict =
      decision.within_rounding ? "which is within rounding" : "after the divergence above";
  if (!decision.margin) {
    return decision.within_rounding ? "  Its operands differ only by rounding.\n"
                                    : "  The divergence above came before it.\n";
  }
  std::string gap = text("{:.2g}", *decision.margin);
  std::string sides;
  if (decision.margin_in_replay)
    sides = text(" in the capture and {:.2g} in the replay", *decision.margin_in_replay);
  if (decision.is_drawn) {
    return text("  With the random numbers added, their logits were at most {} apart, {}.\n", gap,
                verdict);
  }
  if (decision.kind == DecisionKind::kThreshold)
    return text("  The value was {} from the threshold{}, {}.\n", gap, sides, verdict);
  const char* subject = decision.kind == DecisionKind::kToken ? "Their logits" : "Their scores";
  if (decision.kind == DecisionKind::kOther || decision.kind == DecisionKind::kSample)
    subject = "The two runs' operands";
  return text("  {} were {} apart{}, {}.\n", subject, gap, sides, verdict);
}

}  // namespace

std::string answer_section(const Report& report) {
  if (!report.is_aligned) return "";
  const LayerReport* first = first_divergence(report);
  if (first != nullptr && !first->program_difference)
    return text("A kernel is wrong, first in {}.\n", sanitized_name(first->name));
  if (first != nullptr)
    return cause_line(*first->program_difference) + source_lines(report.changed_sources);
  const std::string harmless = harmless_lines(report);
  if (overall_verdict(report) == Verdict::kIncomplete) {
    const LayerReport& layer =
        *std::ranges::find(report.layers, Verdict::kIncomplete, &LayerReport::verdict);
    return text("No fault was found, but not all could be checked, first {}:\n  {}\n{}",
                sanitized_name(layer.name), sanitized(with_short_error(layer.note)), harmless);
  }
  if (nonfinite_on_one_side(report))
    return "No kernel is wrong, but a final output is NaN or infinite on one side only.\n" +
           harmless;
  if (report.decision) return "Rounding has changed a decision. No kernel is wrong.\n" + harmless;
  if (first_bit_difference(report) != nullptr)
    return "The two runs differ only by rounding.\n" + harmless;
  const bool has_extras = std::ranges::any_of(
      report.layers, [](const LayerReport& it) { return it.only_in.has_value(); });
  return (has_extras ? "The results that both runs have are the same, bit for bit.\n"
                     : "The two runs give the same bits.\n") +
         harmless;
}

std::string decision_section(const Report& report) {
  if (!report.decision) return "";
  const ChangedDecision& decision = *report.decision;
  const LayerReport& layer = report.layers.at(decision.layer);
  return "First changed decision: " + choice_line(layer, decision) + margin_line(decision) +
         origin_line(report, layer) +
         (decision.parts_the_runs ? "  From there on the two runs have different inputs, so later "
                                    "differences are not faults.\n"
                                  : "");
}

std::string program_difference_lines(const ProgramDifference& difference) {
  std::string lines;
  if (difference.size > difference.rounding && difference.rounding > 0) {
    lines = text("  The outputs are {:.2g} of their size apart. Rounding explains up to {:.2g}.\n",
                 difference.size, difference.rounding);
  }
  for (const std::string& reason : difference.reasons) lines += "  " + sanitized(reason) + "\n";
  return lines + "  Only you can say which of the two is meant.\n";
}

}  // namespace firstdiff
