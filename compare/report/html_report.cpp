// The page's top is plain HTML, so the verdict shows even where scripts do not run.
#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/enum_names.h"
#include "compare/report/notes.h"
#include "compare/report/page.h"
#include "compare/report/render.h"
#include "compare/report/sanitized.h"
#include "compare/report/stack_table.h"
#include "compare/report/text_sections.h"
#include "compare/report/words.h"
#include "compare/result/verdict.h"

namespace firstdiff {
namespace {

/// Escapes sanitized text for an element's content. It is not safe for an attribute.
std::string html_text(std::string lines) {
  boost::replace_all(lines, "&", "&amp;");
  boost::replace_all(lines, "<", "&lt;");
  boost::replace_all(lines, ">", "&gt;");
  return lines;
}

std::string preformatted(const std::string& lines) {
  return lines.empty() ? "" : text("<pre>{}</pre>\n", html_text(lines));
}

std::string html_facts(const Report& report, bool differing) {
  constexpr int64_t kMostFacts = 100;
  const auto cell = [](const std::string& raw) {
    return text("<td>{}</td>", raw.empty() ? "none" : html_text(sanitized_name(raw)));
  };
  std::string rows;
  int64_t count = 0;
  for (const StackFact& fact : stack_facts(report)) {
    if (fact.differs != differing || ++count > kMostFacts) continue;
    rows += text("<tr>{}{}{}</tr>\n", cell(fact.name), cell(fact.capture),
                 differing ? cell(fact.replay) : "");
  }
  if (count > kMostFacts) rows += text("<tr><td>and {} more</td></tr>\n", count - kMostFacts);
  return rows;
}

std::string html_stacks(const Report& report) {
  const std::string differences = html_facts(report, true);
  const char* lead = "Stack";
  if (report.replay_stack) lead = "The replay's stack did not start. Capture";
  if (has_two_stacks(report))
    lead = differences.empty() ? "No difference between the stacks is known" : "";
  const std::string summary =
      *lead == '\0' ? "What the stacks share"
                    : text("{}: {}", lead, html_text(stack_text(report.capture_stack)));
  const std::string table = differences.empty()
                                ? ""
                                : text(
                                      "<table id=\"stacks\"><tr><th>Stacks differ "
                                      "in</th><th>Capture</th><th>Replay</th></tr>\n{}</table>\n",
                                      differences);
  return text("{}<details><summary>{}</summary><table>\n{}</table></details>\n", table, summary,
              html_facts(report, false));
}

std::string html_notes(const Report& report) {
  constexpr size_t kMostNotes = 200;
  constexpr size_t kMostOpen = 5;
  const std::vector<std::string> notes = short_notes(report);
  if (notes.empty()) return "";
  std::string items;
  for (size_t i = 0; i < std::min(notes.size(), kMostNotes); ++i)
    items += text("<li>{}</li>\n", html_text(sanitized(notes[i])));
  if (notes.size() > kMostNotes) items += text("<li>and {} more</li>\n", notes.size() - kMostNotes);
  return text("<details{}><summary>{}</summary><ul id=\"notes\">\n{}</ul></details>\n",
              notes.size() <= kMostOpen ? " open" : "", count_text(std::ssize(notes), "note"),
              items);
}

/// If the findings begin with an answer, its first line stands out.
std::string html_findings(const Report& report) {
  const std::string findings = findings_section(report);
  if (answer_section(report).empty()) return preformatted(findings);
  const size_t end = findings.find('\n');
  return text("<p id=\"answer\">{}</p>\n{}", html_text(findings.substr(0, end)),
              preformatted(findings.substr(end + 1)));
}

std::string html_unpaired(const Report& report) {
  const std::string lines = unpaired_section(report);
  if (lines.empty()) return "";
  const size_t end = lines.find('\n');
  return text("<details id=\"unpaired\"><summary>{}</summary>{}</details>\n",
              html_text(lines.substr(0, end)), preformatted(lines.substr(end + 1)));
}

std::string html_header(const Report& report) {
  const std::string verdict = name_of(overall_verdict(report));
  // Such an output fails the command whatever the verdict is, so the page must not be green.
  const std::string tone = nonfinite_on_one_side(report) ? "wrong" : verdict;
  return text(
      "<header class=\"card {}\">\n<h1>Verdict: {} <small>{}{}</small></h1>\n{}{}</header>\n"
      "<section class=\"card\">\n{}{}{}</section>\n",
      tone, verdict, verdict_detail(report),
      report.judge == Judge::kReplay ? "; only the replay's faults count" : "",
      html_findings(report), preformatted(outputs_section(report)), html_stacks(report),
      html_unpaired(report), html_notes(report));
}

std::string html_page(const Report& report, const PageParts& page, const std::string& body) {
  const std::string policy = text(
      "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; "
      "form-action 'none'; require-trusted-types-for 'script'",
      page.style_hash, page.script_hash);
  return text(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>firstdiff {}: {}</title>
<style>{}</style>
</head>
<body>
{}{}</body>
</html>
)",
              policy, report.command, name_of(overall_verdict(report)), page.style,
              html_header(report), body);
}

}  // namespace

std::string render_html(const Report& report) {
  const PageParts page = page_parts();
  return html_page(
      report, page,
      text("{}<script id=\"report\" type=\"application/json\">{}</script>\n<script>{}</script>\n",
           page.body, page_data(report), page.script));
}

std::string render_html_without_layers(const Report& report) {
  return html_page(report, page_parts(),
                   "<p class=\"card\">The charts of the layers are left out, to save room.</p>\n");
}

}  // namespace firstdiff
