// What `reduce` and `pack` say about the file that they wrote.
#pragma once

#include "compare/result/attachment.h"

namespace firstdiff {

/// A sentence for each threshold, and one for what shrank without any.
std::vector<std::string> threshold_sentences(const std::vector<Threshold>& thresholds,
                                             const std::string& verdict);

/// A line on whether the user's own data is inside.
std::string privacy_text(const std::vector<PrivateValues>& real);

/// What is inside, what is not, and whose data it is.
std::string packing_text(const Packing& packing);

}  // namespace firstdiff
