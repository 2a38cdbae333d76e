#include <algorithm>
#include <cmath>

#include "base/enum_names.h"
#include "compare/report/notes.h"
#include "compare/report/render.h"
#include "compare/report/sanitized.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "compare/result/first_nan.h"
#include "compare/result/verdict.h"
#include "formats/core/element.h"
#include "formats/core/program_results.h"

namespace firstdiff {
namespace {

constexpr size_t kLineWidth = 108;
constexpr size_t kMostSentences = 24;

std::string value_text(const std::optional<double>& value, int digits) {
  return value ? text("{:.{}g}", *value, digits) : "unknown";
}

/// The two numbers in a byte of float4, the one in its lower half first.
std::string float4_pair_text(double byte) {
  const auto number = [](unsigned code) {
    constexpr std::array kSizes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
    return (code & 8U) != 0 ? -kSizes.at(code & 7U) : kSizes.at(code & 7U);
  };
  const auto bits = static_cast<uint8_t>(to_integer(byte));
  return text("({:g}, {:g})", number(bits), number(bits >> 4U));
}

/// The fewest digits, from 6 on, that tell the values apart.
int digits_for(const ElementReport& element) {
  const std::array values{element.capture, element.replay, element.reference};
  const auto blurred = [&](int digits) {
    const std::optional<double> base = element.reference ? element.reference : element.capture;
    return std::ranges::any_of(values, [&](const std::optional<double>& value) {
      return value && base && std::abs(*value - *base) > element.allowed.value_or(0) &&
             value_text(value, digits) == value_text(base, digits);
    });
  };
  int digits = 6;
  while (digits < 17 && blurred(digits)) ++digits;
  return digits;
}

std::string place_text(const LayerReport& layer, int64_t output, int64_t position) {
  return index_text(coordinate(position, layer.outputs.at(output).type.shape));
}

std::string values_line(const LayerReport& layer, const ElementReport& element) {
  if (!element.position) return "";
  const int digits = digits_for(element);
  const bool is_pair = layer.outputs.at(element.output).type.dtype == DType::kFloat4Pair;
  const auto shown = [&](const std::optional<double>& value) {
    return is_pair && value ? float4_pair_text(*value) : value_text(value, digits);
  };
  std::string line = (layer.replay ? "  capture " : "  computed ") + shown(element.capture);
  if (layer.replay) line += "    replay " + shown(element.replay);
  if (element.reference) {
    line += text("    right value {} (from float64)    allowed error {}", shown(element.reference),
                 value_text(element.allowed, 2));
  }
  return line + "\n";
}

/// A diagnosis may begin with a count of the wrong elements that is no sentence, such as "All 8
/// elements." This gives it as the end of one, or else nothing.
std::string extent_words(const Finding& finding) {
  const std::string first = finding.diagnosis.empty() ? "" : finding.diagnosis.front();
  if (first == "The only element.") return "its only element.";
  if (first.find(" elements") > 48) return "";
  if (first.starts_with("All ")) return "all " + first.substr(4);
  return first.find_first_of("123456789") == 0 ? first : "";
}

std::string finding_lines(const std::string& subject, const LayerReport& layer,
                          const Finding& finding) {
  if (!is_failure(finding.verdict)) return "";
  const std::string extent = extent_words(finding);
  std::string line = text("{} is wrong{}", subject, extent.empty() ? "." : " in " + extent);
  if (finding.verdict == Verdict::kUnstable)
    line = subject + " is unstable: its result changes from run to run by more than rounding.";
  if (finding.verdict == Verdict::kCrashed) {
    line = text("{} crashed: {}", subject, with_short_error(finding.note));
    if (!line.ends_with('.')) line += '.';
  }
  if (finding.verdict == Verdict::kPrecision) {
    line = text("{} computed in {}, which was not allowed.", subject, finding.precision);
  }
  if (finding.verdict != Verdict::kWrong && !extent.empty()) line += " It is off in " + extent;
  std::string lines;
  for (size_t i = extent.empty() ? 0 : 1; i < std::min(finding.diagnosis.size(), kMostSentences);
       ++i) {
    const std::string& sentence = finding.diagnosis[i];
    const bool fits = line.size() + sentence.size() < kLineWidth;
    if (!fits) lines += "  " + sanitized(line) + "\n";
    line = fits ? text("{} {}", line, sentence) : sentence;
  }
  lines += "  " + sanitized(line) + "\n";
  if (finding.diagnosis.size() > kMostSentences)
    lines += text("  ... and {} more sentences\n", finding.diagnosis.size() - kMostSentences);
  if (finding.worst && finding.failing > 1 && !finding.first_failures.empty() &&
      finding.worst->place != finding.first_failures.at(0).place) {
    const JudgedElement& worst = *finding.worst;
    lines +=
        text("  The worst is element {}: it is {:.6g} and should be {:.6g}, give or take {:.2g}.\n",
             place_text(layer, worst.place.output, worst.place.position), worst.value,
             worst.reference, worst.allowed);
  }
  return lines;
}

/// Lists the first few kernels, one on each line.
std::string kernel_name_lines(const char* label, const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  std::string lines;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    lines +=
        clipped(text("    {:<15}{}", i == 0 ? label : "", sanitized(names[i])), kLineWidth) + "\n";
  }
  if (names.size() > kShown) lines += text("    {:<15}and {} more\n", "", names.size() - kShown);
  return lines;
}

std::string kernel_names_text(const LayerReport& layer) {
  const std::vector<std::string>& before = layer.capture.launch.kernels;
  if (!layer.replay) return kernel_name_lines("GPU kernels:", before);
  std::vector<std::string> now = layer.replay->launch.kernels;
  // A side without names may have lacked CUPTI, so its kernels are not known to differ.
  if (before.empty() || now.empty())
    return kernel_name_lines("capture:", before) + kernel_name_lines("replay:", now);
  std::vector<std::string> both;
  std::vector<std::string> gone;
  for (const std::string& name : before) (std::erase(now, name) > 0 ? both : gone).push_back(name);
  return kernel_name_lines("capture only:", gone) + kernel_name_lines("replay only:", now) +
         kernel_name_lines("both sides:", both);
}

std::string kernel_line(const LayerReport& layer) {
  const auto described = [](const LayerRecord& record) {
    return record.launch.library == kRecordedLibrary ? "" : launch_text(record.launch);
  };
  const std::string before = described(layer.capture);
  const std::string now = layer.replay ? described(*layer.replay) : before;
  if (before.empty() && now.empty()) return "";
  std::string kernels = text("{} in the capture, {} in the replay", before, now);
  if (before == now) kernels = now + (layer.replay ? " on both sides" : "");
  if (before.empty() || now.empty())
    kernels = before.empty() ? now + " in the replay" : before + " in the capture";
  return "  Kernel: " + sanitized(kernels) + "\n" + kernel_names_text(layer);
}

std::string failure_section(const char* title, const Report& report, const LayerReport& layer) {
  const ElementReport element = layer.divergence.value_or(ElementReport{});
  return layer_heading(title, report, layer, element.output, element.position) +
         failure_lines(layer);
}

std::string divergence_section(const Report& report) {
  const LayerReport* first = first_divergence(report);
  if (first == nullptr) {
    const LayerReport* layer = first_bit_difference(report);
    if (layer == nullptr || (report.is_aligned && report.decision)) return "";
    return layer_heading("First bit difference", report, *layer, layer->bit_difference->output,
                         layer->bit_difference->position) +
           values_line(*layer, *layer->bit_difference);
  }
  std::string section = failure_section("First divergence", report, *first);
  const auto gravest = std::ranges::max_element(report.layers, {}, &LayerReport::verdict);
  if (&*gravest != first)
    return section + failure_section("A graver fault, later", report, *gravest);
  const auto other_kind = std::ranges::find_if(report.layers, [&](const LayerReport& layer) {
    return first->program_difference ? has_faulty_kernel(layer)
                                     : layer.program_difference.has_value();
  });
  if (other_kind != report.layers.end())
    section += failure_section("Another kind of fault, later", report, *other_kind);
  return section;
}

std::string output_change(const OutputReport& output) {
  if (output.only_in) return text("only in the {}", name_of(*output.only_in));
  if (!output.difference) return "not compared";
  const auto& [differing, in_capture, in_replay, largest, relative, sampled] = *output.difference;
  if (differing == 0) return sampled ? "the same in a sample" : "identical";
  const std::string count = sampled ? text("{} sampled", kSampleSize)
                                    : text("{}", element_count(output.tensor.type.shape));
  if (!is_float(output.tensor.type.dtype)) return text("{} of {} changed", differing, count);
  std::string change = text("{} of {} differ, by up to {:.2g} (relative difference {:.2g})",
                            differing, count, largest, relative);
  if (in_capture + in_replay == differing) change = text("{} of {} differ", differing, count);
  if (in_capture > 0) change += text("; {} NaN or infinite in the capture ONLY", in_capture);
  if (in_replay > 0) change += text("; {} NaN or infinite in the replay ONLY", in_replay);
  return change;
}

/// Says what "capture" and "replay" stand for, where the report speaks of two sides.
std::string stack_lines(const Report& report) {
  if (!report.replay_stack) return stack_text(report.capture_stack) + "\n";
  const auto source = [&](size_t side, const char* otherwise) {
    return side < report.file_names.size() ? sanitized_name(report.file_names[side]) : otherwise;
  };
  return text("capture  {}  ({})\nreplay   {}  ({})\n", stack_text(report.capture_stack),
              source(0, "the recorded run"), stack_text(*report.replay_stack),
              source(1, "this run"));
}

}  // namespace

std::string failure_lines(const LayerReport& layer) {
  const std::string section = values_line(layer, layer.divergence.value_or(ElementReport{}));
  if (layer.program_difference)
    return section + program_difference_lines(*layer.program_difference);
  if (layer.side == Side::kUnknown)
    return section + "  It is not known which side is wrong: " + sanitized(layer.note) + ".\n";
  if (!layer.replay)
    return section + finding_lines("The layer", layer, layer.capture.finding) + kernel_line(layer);
  const std::string replay = finding_lines("The replay", layer, layer.replay->finding);
  if (layer.side == Side::kBoth && !layer.bit_difference && layer.verdict != Verdict::kCrashed) {
    return section + replay + "  The capture has the same fault.\n" + kernel_line(layer);
  }
  return section + finding_lines("The capture", layer, layer.capture.finding) + replay +
         kernel_line(layer);
}

std::string findings_section(const Report& report) {
  const std::optional<FirstNan> nan = first_nan(report);
  const bool is_told =
      nan && nan->cause == NanCause::kKernel && nan->layer == first_divergence(report);
  return answer_section(report) + divergence_section(report) + decision_section(report) +
         (is_told ? "" : nan_section(report));
}

std::string outputs_section(const Report& report) {
  constexpr size_t kMostOutputs = 6;
  std::vector<std::vector<std::string>> rows;
  std::vector<std::vector<std::string>> lesser_rows;
  for (const OutputReport& output : report.outputs) {
    if (report.outputs.size() > kMostOutputs &&
        (output.only_in || (output.difference && output.difference->differing == 0)))
      continue;
    const auto& [name, type] = output.tensor;
    // Changed tokens and new NaNs must not be lost among many floats that differ a little.
    const TensorDifference change = output.difference.value_or(TensorDifference{});
    const bool comes_first = change.nonfinite_in_capture + change.nonfinite_in_replay > 0 ||
                             (change.differing > 0 && !is_float(type.dtype));
    (comes_first ? rows : lesser_rows)
        .push_back({output.result ? result_text(*output.result, name) : name, type_text(type),
                    output_change(output)});
  }
  rows.insert(rows.end(), lesser_rows.begin(), lesser_rows.end());
  const bool has_lone_output = std::ranges::any_of(
      report.outputs, [](const OutputReport& it) { return it.only_in.has_value(); });
  if (rows.empty() || (first_bit_difference(report) == nullptr && !has_lone_output)) return "";
  const size_t count = rows.size();
  rows.resize(std::min(count, kMostOutputs));
  return "Final outputs, end to end:\n" + table_text(rows, "  ") +
         (count > kMostOutputs ? text("  ... and {} more that differ\n", count - kMostOutputs)
                               : "");
}

std::string verdict_detail(const Report& report) {
  const Verdict verdict = overall_verdict(report);
  const std::string all = count_text(std::ssize(report.layers), "layer");
  const int64_t skipped =
      std::ranges::count(report.layers, Verdict::kIncomplete, &LayerReport::verdict);
  const int64_t unjudged = std::ranges::count(report.layers, false, &LayerReport::judged);
  std::string detail = text("no fault in {}", all);
  if (is_failure(verdict)) {
    const int64_t faulty = std::ranges::count_if(report.layers, has_faulty_kernel);
    detail = faulty > 0
                 ? text("faults in {} of {}", faulty, all)
                 : text("the two runs are not the same computation; no faulty kernel in {}", all);
    if (skipped > 0) detail += text(", and {} not run or not judged", skipped);
  } else if (verdict == Verdict::kIncomplete) {
    detail = skipped > 0 ? text("{} of {} could not be {}", skipped, all,
                                report.is_aligned ? "judged or compared" : "run or judged")
                         : "the work was not finished";
  } else if (unjudged > 0) {
    detail += text(", but {} could only be compared, and not checked against float64", unjudged);
  }
  if (const std::optional<FirstNan> nan = first_nan(report); nan && !is_failure(verdict)) {
    detail += text("; layer {} makes {}", nan->layer - report.layers.data() + 1,
                   std::isnan(nan->found->value) ? "a NaN" : "an infinity");
  }
  if (nonfinite_on_one_side(report))
    detail += "; a final output is NaN or infinite on one side only";
  return detail;
}

std::string render_findings_text(const Report& report) {
  return text("{}\n\n{}", stack_text(report.capture_stack), findings_section(report));
}

std::string render_text(const Report& report, bool every_layer) {
  std::string notes;
  for (const std::string& note : every_layer ? all_notes(report) : short_notes(report))
    notes += "Note: " + sanitized(note) + "\n";
  const std::string conclusion =
      text("Verdict: {} ({})\n", name_of(overall_verdict(report)), verdict_detail(report));
  std::vector<std::string> sections{stack_lines(report), layer_table(report, every_layer),
                                    findings_section(report), outputs_section(report),
                                    notes + conclusion};
  if (report.is_aligned) {
    std::swap(sections[1], sections[2]);
    sections.insert(sections.begin() + 2, {growth_section(report), unpaired_section(report)});
  }
  std::erase(sections, "");
  return join(sections, "\n");
}

}  // namespace firstdiff
