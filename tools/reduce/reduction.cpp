#include "tools/reduce/reduction.h"

#include "compare/report/json_parts.h"

namespace firstdiff {
namespace {

/// A dimension is named by its axis, by what it counts ("rows"), or as a size ("length").
std::string threshold_sentence(const std::string& dimension, int64_t right, int64_t failing,
                               const std::string& verdict) {
  if (dimension.find("axis") != std::string::npos)
    return text("right when {} has size {}, {} when it has size {}", dimension, right, verdict,
                failing);
  if (dimension.ends_with('s'))
    return text("right when the number of {} is {}, {} when it is {}", dimension, right, verdict,
                failing);
  return text("right at {} {}, {} at {}", dimension, right, verdict, failing);
}

}  // namespace

std::vector<std::string> threshold_sentences(const std::vector<Threshold>& thresholds,
                                             const std::string& verdict) {
  std::vector<std::string> sentences;
  std::vector<std::string> shrunk;
  for (const auto& [dimension, from, to, right_at] : thresholds) {
    if (right_at) sentences.push_back(threshold_sentence(dimension, *right_at, to, verdict));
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
