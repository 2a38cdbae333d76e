// What `reduce` made, and how it reports that.
#pragma once

#include <optional>

#include "tools/reduce/private_values.h"

namespace firstdiff {

/// How far one dimension of the failing layer shrank.
struct Threshold {
  std::string dimension;
  int64_t from = 0;
  int64_t to = 0;                   ///< The fault shows at this size.
  std::optional<int64_t> right_at;  ///< The largest size below it that was run and was right.
};

struct Reduction {
  std::string layer;
  bool checked = false;  ///< The fault was seen in a run of the very case that was written.
  int64_t runs = 0;
  int64_t bytes = 0;
  std::vector<Threshold> thresholds;
  std::vector<PrivateValues> private_data;
};

/// A sentence for each threshold, and one for what shrank without any.
std::vector<std::string> threshold_sentences(const std::vector<Threshold>& thresholds,
                                             const std::string& verdict);

nlohmann::ordered_json reduction_json(const Reduction& reduction);

}  // namespace firstdiff
