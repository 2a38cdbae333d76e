// What a zip says about itself.
#pragma once

#include "capture/cut/slice.h"
#include "compare/attachment.h"

namespace firstdiff {

/// What `whole` has and `packed`, made of this slice of it, does not.
std::vector<std::string> left_out_of(const Recording& whole, const Slice& slice,
                                     const Recording& packed);

std::string readme_text(const Packing& packing, const Recording& packed);

}  // namespace firstdiff
