#include "tools/reduce/attachment_text.h"

#include "base/enum_names.h"
#include "compare/report/inert.h"

namespace firstdiff {
namespace {

/// "2 weights ('a', 'b')", or empty.
std::string some_private_names(const std::vector<PrivateValues>& real, SourceKind kind,
                               bool left_out = false) {
  constexpr int64_t kNamed = 3;
  std::vector<std::string> names;
  int64_t count = 0;
  for (const PrivateValues& values : real) {
    if (values.kind == kind && values.left_out == left_out && ++count <= kNamed)
      names.push_back(text("'{}'", inert_name(values.tensor)));
  }
  if (count > kNamed) names.emplace_back("...");
  return count == 0 ? "" : text("{} ({})", count_text(count, name_of(kind)), join(names, ", "));
}

}  // namespace

std::vector<std::string> threshold_sentences(const std::vector<Threshold>& thresholds,
                                             const std::string& verdict) {
  std::vector<std::string> sentences;
  std::vector<std::string> shrunk;
  for (const auto& [dimension, from, to, right_at] : thresholds) {
    if (right_at)
      sentences.push_back(text("right at {} {}, {} at {}", dimension, *right_at, verdict, to));
    if (to < from) shrunk.push_back(text("{} from {} to {}", dimension, from, to));
  }
  if (!shrunk.empty()) sentences.push_back("shrank " + join(shrunk, ", "));
  return sentences;
}

std::string privacy_text(const std::vector<PrivateValues>& real) {
  std::vector<std::string> parts{some_private_names(real, SourceKind::kWeight),
                                 some_private_names(real, SourceKind::kInput)};
  std::erase(parts, "");
  const std::string left_out = some_private_names(real, SourceKind::kWeight, true);
  if (parts.empty() && left_out.empty())
    return "Private data: none; no real input or weight is inside.\n";
  std::string lines = "Private data:";
  if (!parts.empty()) lines += text(" the real values of {} are inside.", join(parts, " and "));
  if (!left_out.empty()) {
    lines += text(" {} of what was left out, {}, are inside, and may show or copy the values.",
                  parts.empty() ? "results" : "Results", left_out);
  }
  return lines + "\n";
}

std::string packing_text(const Packing& packing) {
  std::string contents = text("a {} bundle", name_of(packing.contents));
  if (packing.contents == PackContents::kLayer) contents = "the suspect layer";
  if (!packing.model.empty()) contents += text(" of the model '{}'", inert_name(packing.model));
  if (packing.contents == PackContents::kLayer && packing.layers > 1)
    contents += text(", and {} for its inputs", count_text(packing.layers - 1, "layer"));
  std::string lines = text("Inside: {}.\n", contents);
  for (const std::string& sentence : packing.left_out)
    lines += text("Left out: {}.\n", inert(sentence));
  if (packing.left_out.empty()) lines += "Left out: nothing.\n";
  lines += privacy_text(packing.real);
  return packing.warning.empty() ? lines : text("{}Warning: {}.\n", lines, inert(packing.warning));
}

}  // namespace firstdiff
