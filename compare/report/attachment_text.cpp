#include "compare/report/attachment_text.h"

#include "compare/report/inert.h"
#include "formats/names.h"

namespace firstdiff {
namespace {

/// "2 weights ('a', 'b')", or empty.
std::string some_private_names(const std::vector<PrivateValues>& real, SourceKind kind) {
  constexpr int64_t kNamed = 3;
  std::vector<std::string> names;
  int64_t count = 0;
  for (const PrivateValues& values : real) {
    if (values.kind == kind && ++count <= kNamed)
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
  if (parts.empty()) return "Private data: none; no real input or weight is inside.\n";
  return text("Private data: the real values of {} are inside.\n", join(parts, " and "));
}

std::string packing_text(const Packing& packing) {
  constexpr std::array kContents{"a full bundle", "a digest bundle", "the suspect layer"};
  std::string lines =
      text("Inside: {} of the model '{}'.\n", kContents.at(static_cast<size_t>(packing.contents)),
           inert_name(packing.model));
  for (const std::string& sentence : packing.left_out)
    lines += text("Left out: {}.\n", inert(sentence));
  if (packing.left_out.empty()) lines += "Left out: nothing.\n";
  return lines + privacy_text(packing.real);
}

}  // namespace firstdiff
