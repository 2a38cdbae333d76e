// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <map>
#include <string>

#include "formats/array.h"

namespace firstdiff {

/// `what` names the file in errors.
std::map<std::string, ArrayPtr> parse_safetensors(const ArrayPtr& bytes, const std::string& what);

}  // namespace firstdiff
