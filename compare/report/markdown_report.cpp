// A string from a bundle appears only in a code span or a fenced block, where GitHub makes no link,
// mention or markup. Each part has a limit, and together they stay below 30,000 bytes.
#include <algorithm>

#include "base/enum_names.h"
#include "compare/report/notes.h"
#include "compare/report/render.h"
#include "compare/report/sanitized.h"
#include "compare/report/stack_table.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "compare/result/verdict.h"

namespace firstdiff {
namespace {

/// A backtick would end the span, and a pipe the table's cell.
std::string code_span(std::string_view raw, size_t longest = 80) {
  return raw.empty() ? "none" : text("`{}`", sanitized(raw, longest, "`|"));
}

/// `lines` is sanitized, and ends with a line break.
std::string fenced(std::string lines, size_t longest) {
  if (lines.size() > longest) lines = clipped(lines, longest) + "\n(cut short)\n";
  // Three backticks in a row could end the block.
  for (size_t at = 0; (at = lines.find("```", at)) != std::string::npos;)
    lines.replace(at + 2, 1, "\\x60");
  return text("```text\n{}```\n", lines);
}

std::string folded(const std::string& summary, const std::string& body) {
  return text("<details><summary>{}</summary>\n\n{}\n</details>\n", summary, body);
}

std::string markdown_stacks(const Report& report) {
  constexpr int64_t kMostFacts = 16;
  const std::string capture = code_span(stack_text(report.capture_stack), 240);
  if (!report.replay_stack) return text("**Stack:** {}\n", capture);
  if (!has_two_stacks(report))
    return text("**The replay's stack did not start.** Capture: {}\n", capture);
  std::string rows;
  int64_t differing = 0;
  for (const StackFact& fact : stack_facts(report)) {
    if (!fact.differs || ++differing > kMostFacts) continue;
    rows += text("| {} | {} | {} |\n", code_span(fact.name, 48), code_span(fact.capture),
                 code_span(fact.replay));
  }
  if (differing == 0) return text("**No difference between the stacks is known:** {}\n", capture);
  if (differing > kMostFacts) rows += text("| and {} more | | |\n", differing - kMostFacts);
  return text("| Stacks differ in | Capture | Replay |\n|---|---|---|\n{}\nCapture: {}\n", rows,
              capture);
}

std::string markdown_notes(const Report& report) {
  constexpr size_t kMostNotes = 8;
  const std::vector<std::string> notes = short_notes(report);
  std::string lines;
  for (size_t i = 0; i < std::min(notes.size(), kMostNotes); ++i)
    lines += "Note: " + sanitized(notes[i], 300) + "\n";
  if (notes.size() > kMostNotes) lines += text("... and {} more\n", notes.size() - kMostNotes);
  return lines;
}

}  // namespace

std::string markdown_block(const std::string& lines) { return fenced(lines, 29'000); }

std::string render_markdown(const Report& report) {
  std::vector<std::string> parts{
      markdown_stacks(report),
      text("**Verdict of `firstdiff {}`: {}** ({}){}\n", report.command,
           name_of(overall_verdict(report)), verdict_detail(report),
           report.judge == Judge::kReplay ? ". Only the replay's faults count." : "")};
  const std::string findings = findings_section(report);
  if (!findings.empty()) parts.push_back(fenced(findings, 4000));
  const std::string notes = markdown_notes(report);
  if (!notes.empty()) parts.push_back(fenced(notes, 3000));
  std::vector<std::string> details{layer_table(report, false), outputs_section(report),
                                   growth_section(report), unpaired_section(report)};
  std::erase(details, "");
  parts.push_back(
      folded(count_text(std::ssize(report.layers), "layer"), fenced(join(details, "\n"), 5000)));
  return join(parts, "\n");
}

}  // namespace firstdiff
