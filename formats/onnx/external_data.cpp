#include "formats/onnx/external_data.h"

#include <charconv>

#include "formats/arrays/bytes.h"
#include "formats/error.h"

namespace firstdiff {
namespace {

bool lies_below(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

std::filesystem::path external_path(const std::filesystem::path& model, const std::string& location,
                                    const std::string& what) {
  const std::filesystem::path folder =
      std::filesystem::canonical(std::filesystem::absolute(model).parent_path());
  const std::filesystem::path named = (folder / location).lexically_normal();
  if (!std::filesystem::path(location).is_absolute() && lies_below(named, folder)) {
    std::error_code error;
    std::filesystem::path real = std::filesystem::canonical(named, error);
    if (error) {
      fail("{} is kept in '{}', which cannot be opened: {}. That file must be beside the model",
           what, printable(location), error.message());
    }
    // Download caches make the model and its data links into one other folder.
    if (lies_below(real, folder) ||
        real.parent_path() == std::filesystem::canonical(model).parent_path()) {
      return real;
    }
  }
  fail("{} is kept in '{}', which is outside the model's folder and will not be read", what,
       printable(location));
}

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

ArrayPtr open_external_data(const std::filesystem::path& model,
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
  return typed_view(file_bytes(external_path(model, location->second, what)),
                    external_number(fields, "offset", 0, what), std::move(type),
                    text("'{}', which holds {},", printable(location->second), what));
}

}  // namespace firstdiff
