// What a zip says about itself.
#pragma once

#include "capture/cut/slice.h"
#include "tools/pack/packing.h"

namespace firstdiff {

/// The outputs of which a bundle has less than all values.
std::vector<TensorId> partial_outputs(const Recording& recording);

/// What `whole` has and `packed`, made of this slice of it, does not.
std::vector<std::string> left_out_of(const Recording& whole, const Slice& slice,
                                     const Recording& packed);

std::string readme_text(const Packing& packing, const Recording& packed,
                        const std::string& replay_words);

}  // namespace firstdiff
