#include "base/utf8.h"

#include <boost/nowide/utf/utf.hpp>

#include "base/text.h"

namespace firstdiff {

Character first_character(std::string_view bytes) {
  namespace utf = boost::nowide::utf;
  const char* next = bytes.data();
  const uint32_t point = utf::utf_traits<char>::decode(next, next + bytes.size());
  if (!utf::is_valid_codepoint(point)) return {};
  return {point, static_cast<size_t>(next - bytes.data())};
}

bool is_utf8(std::string_view bytes) {
  while (const size_t length = first_character(bytes).length) bytes.remove_prefix(length);
  return bytes.empty();
}

std::string valid_utf8(std::string_view bytes) {
  std::string valid;
  while (!bytes.empty()) {
    const auto [point, length] = first_character(bytes);
    if (point == 0) {
      valid += text("\\x{:02x}", static_cast<uint8_t>(bytes[0]));
    } else {
      valid += bytes.substr(0, length);
    }
    bytes.remove_prefix(point == 0 ? 1 : length);
  }
  return valid;
}

}  // namespace firstdiff
