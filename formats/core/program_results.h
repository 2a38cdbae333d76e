// How the results that a program took relate to the outputs of its layers.
#pragma once

#include <map>

#include "formats/core/recording.h"

namespace firstdiff {

/// The layer outputs that the results get their values from, each with the position of the first
/// such result. A result has several if its memory was written in parts.
std::map<TensorId, size_t> outputs_behind_results(const Recording& recording);

/// Such as "logits, returned in step 3". `tensor` names a result that has no name of its own.
std::string result_text(const ProgramResult& result, const std::string& tensor);

}  // namespace firstdiff
