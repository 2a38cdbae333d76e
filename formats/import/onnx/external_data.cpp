#include "formats/import/onnx/external_data.h"

#include <charconv>

#include "base/error.h"
#include "formats/core/bytes.h"
#include "formats/import/model/model_files.h"

namespace firstdiff {
namespace {

int64_t external_number(const std::map<std::string, std::string>& fields, const std::string& key,
                        int64_t fallback, const std::string& what) {
  const auto field = fields.find(key);
  if (field == fields.end()) return fallback;
  const std::string& digits = field->second;
  const char* end = digits.data() + digits.size();
  int64_t value = -1;
  if (std::from_chars(digits.data(), end, value).ptr != end || value < 0) {
    fail("{} has the invalid external {} '{}'", what, key, printable(digits));
  }
  return value;
}

}  // namespace

ExternalData open_external_data(const std::filesystem::path& model,
                                const std::map<std::string, std::string>& fields, TensorType type,
                                const std::string& what) {
  const auto location = fields.find("location");
  if (location == fields.end() || location->second.empty()) {
    fail("{} is kept in an external file, but the model does not say which", what);
  }
  const int64_t length = external_number(fields, "length", byte_count(type), what);
  if (length != byte_count(type)) {
    fail("{} is {}, which takes {} bytes, but its external length is {}", what, type_text(type),
         byte_count(type), length);
  }
  const std::filesystem::path file = file_of_model(model, location->second, what);
  return {typed_view(file_bytes(file), external_number(fields, "offset", 0, what), std::move(type),
                     text("'{}', which holds {},", printable(location->second), what)),
          file};
}

}  // namespace firstdiff
