// The text of `check --explain`.
#include <algorithm>

#include "base/enum_names.h"
#include "base/text.h"
#include "capture/pytorch/operator_table.h"
#include "compare/report/render.h"

namespace firstdiff {
namespace {

std::string explanation_table(const RowResults& rows) {
  size_t width = 0;
  for (const RowResult& row : rows) width = std::max(width, row.name.size());
  std::string table;
  for (const auto& [name, outcome, reason] : rows) {
    table += text("    {:<{}}  {}{}{}\n", name, width, name_of(outcome), reason.empty() ? "" : ": ",
                  reason);
  }
  return table;
}

std::string stored_finding_text(const LayerReport& layer) {
  std::string lines =
      layer.op == kOpaque
          ? text(
                "  firstdiff cannot recompute this operator. When it was recorded, it was judged "
                "{}.\n  This is the stored finding.\n",
                pytorch::judging_text(
                    pytorch::operator_row(layer.capture.launch.algorithm).judging))
          : "  It cannot be recomputed from the bundle. This is the stored finding.\n";
  const Finding& finding = layer.capture.finding;
  if (!finding.note.empty()) lines += text("  Note: {}\n", printable(finding.note));
  for (const std::string& sentence : finding.diagnosis)
    lines += text("  {}\n", printable(sentence));
  return lines;
}

}  // namespace

std::string render_explanation_text(const Report& report) {
  if (!report.explained) return "";
  const auto& [index, outputs] = *report.explained;
  const LayerReport& layer = report.layers.at(index);
  std::string lines =
      text("\nExplanation of layer {}, {}{}: {}\n", index + 1, printable(layer.name),
           layer.op == kOpaque ? "" : text(" ({})", printable(layer.op)), name_of(layer.verdict));
  if (outputs.empty()) return lines + stored_finding_text(layer);
  lines +=
      "  Each row is a possible cause of its errors against float64. The first that fits "
      "decides.\n";
  for (size_t i = 0; i < std::min(outputs.size(), layer.outputs.size()); ++i) {
    if (outputs[i].empty()) continue;
    lines += text("  Output {} ({})\n{}", printable(layer.outputs[i].name),
                  type_text(layer.outputs[i].type), explanation_table(outputs[i]));
  }
  return lines;
}

}  // namespace firstdiff
