// Reports and recordings as text, JSON, Markdown and HTML.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>

#include "compare/result/report.h"

namespace firstdiff {

class JsonStream;

/// Adds a tool's own keys to the end of a JSON report.
using JsonMembers = std::function<void(JsonStream&)>;

/// With `every_layer`, each layer has a line of its own, and the notes are whole.
std::string render_text(const Report& report, bool every_layer = false);

/// Only the stack and the findings, for a bundle that holds nothing but those.
std::string render_findings_text(const Report& report);

/// The keys of the JSON report that name findings, and the exit code for each level of --fail-on.
std::string render_summary_json(const Report& report);

/// docs/reference/reports.md lists the keys. Only one layer's JSON is held at a time.
void write_json(std::ostream& stream, const Report& report, const JsonMembers& more = {});

/// Short enough for an issue whatever the report holds, with the stacks' differences first.
std::string render_markdown(const Report& report);

/// Wraps sanitized lines in a code block.
std::string markdown_block(const std::string& lines);

/// One file that needs no network. It has maps only for layers with a `view`.
std::string render_html(const Report& report);

/// Only the top of that page, whose size does not grow with the number of layers.
std::string render_html_without_layers(const Report& report);

/// What `check --explain` prints. Empty if the report explains no layer.
std::string render_explanation_text(const Report& report);

/// What `inspect` prints.
std::string render_contents_text(const Recording& recording);
void write_contents_json(std::ostream& stream, const Recording& recording);

}  // namespace firstdiff
