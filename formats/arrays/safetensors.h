// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <string>

#include "formats/arrays/listing.h"

namespace firstdiff {

/// `what` names the file in errors.
ArrayListing parse_safetensors(const ArrayPtr& bytes, const std::string& what);

}  // namespace firstdiff
