// What a zip says about itself.
#pragma once

#include "capture/cut/slice.h"
#include "tools/pack/pack_summary.h"

namespace firstdiff {

/// The outputs for which the bundle does not store all values.
std::vector<TensorId> partial_outputs(const Recording& recording);

/// Sentences on what `packed`, which was made from this slice of `whole`, lacks.
std::vector<std::string> left_out_of(const Recording& whole, const Slice& slice,
                                     const Recording& packed);

std::string readme_text(const PackSummary& summary, const Recording& packed,
                        const std::string& replay_words);

}  // namespace firstdiff
