#include "tools/pack/pack_summary.h"

#include "base/enum_names.h"
#include "compare/report/json_parts.h"
#include "compare/report/sanitized.h"

namespace firstdiff {

std::string summary_text(const PackSummary& summary) {
  std::string contents = "every layer, with all its values";
  if (summary.contents == PackContents::kDigest)
    contents = "every layer, with hashes and samples in place of large outputs";
  if (summary.contents == PackContents::kLayer) contents = "the suspect layer";
  if (summary.contents == PackContents::kLayer && summary.layers > 1)
    contents += text(", and {} for its inputs", count_text(summary.layers - 1, "layer"));
  if (!summary.model.empty())
    contents += text(", of the model '{}'", sanitized_name(summary.model));
  std::string lines = text("Inside: {}.\n", contents);
  if (!summary.script.empty()) lines += text("repro.py runs {}.\n", sanitized(summary.script));
  for (const std::string& sentence : summary.left_out)
    lines += text("Left out: {}.\n", sanitized(sentence));
  if (summary.left_out.empty()) lines += "Left out: nothing.\n";
  lines += privacy_text(summary.private_data);
  return summary.warning.empty() ? lines
                                 : text("{}Warning: {}.\n", lines, sanitized(summary.warning));
}

Object summary_json(const PackSummary& summary) {
  return {{"contents", name_of(summary.contents)},
          {"bytes", summary.bytes},
          {"files", summary.files},
          {"left_out", summary.left_out},
          {"shows_fault", summary.shows_fault ? Object(*summary.shows_fault) : Object()},
          {"private", private_json(summary.private_data)}};
}

}  // namespace firstdiff
