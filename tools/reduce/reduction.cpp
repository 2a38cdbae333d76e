#include "tools/reduce/reduction.h"

#include "compare/report/json_parts.h"

namespace firstdiff {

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

Object reduction_json(const Reduction& reduction) {
  Object dimensions = Object::array();
  for (const auto& [name, from, to, right_at] : reduction.thresholds) {
    dimensions.push_back({{"name", name},
                          {"from", from},
                          {"to", to},
                          {"right_at", right_at ? Object(*right_at) : Object()}});
  }
  return {{"layer", reduction.layer}, {"checked", reduction.checked},
          {"runs", reduction.runs},   {"bytes", reduction.bytes},
          {"dimensions", dimensions}, {"private", private_json(reduction.private_data)}};
}

}  // namespace firstdiff
