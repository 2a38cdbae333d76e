// Tensors that an ONNX model keeps in files beside it.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/array.h"

namespace firstdiff {

/// `fields` are the tensor's external_data, and `what` names it. The file must lie in the model's
/// folder or below it, so that a stranger's model cannot copy other files into a bundle.
ArrayPtr open_external_data(const std::filesystem::path& model,
                            const std::map<std::string, std::string>& fields, TensorType type,
                            const std::string& what);

}  // namespace firstdiff
