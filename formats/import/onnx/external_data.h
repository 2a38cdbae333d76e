// Tensors that an ONNX model keeps in files beside it.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/core/array.h"

namespace firstdiff {

struct ExternalData {
  ArrayPtr values;
  std::filesystem::path file;
};

/// `fields` are the tensor's external_data, and `what` names it. See file_of_model().
ExternalData open_external_data(const std::filesystem::path& model,
                                const std::map<std::string, std::string>& fields, TensorType type,
                                const std::string& what);

}  // namespace firstdiff
