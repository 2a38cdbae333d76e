#include "formats/core/limits.h"

#include <algorithm>

#include "base/error.h"

namespace firstdiff {
namespace {

// The last position of the string or comment that starts at `at`, or else `at` itself. It may lie
// past the end.
size_t end_of_json_text(std::string_view source, size_t at) {
  if (source[at] == '"') {
    for (++at; at < source.size() && source[at] != '"'; ++at) {
      if (source[at] == '\\') ++at;
    }
    return at;
  }
  const std::string_view start = source.substr(at, 2);
  constexpr std::string_view kLineEnds("\r\n\0", 3);  // The parser ends a comment at a NUL too.
  if (start == "//") return std::min(source.find_first_of(kLineEnds, at), source.size());
  if (start == "/*") return std::min(source.find("*/", at + 2), source.size()) + 1;
  return at;
}

}  // namespace

void check_layer_count(int64_t layers, std::string_view what) {
  if (layers > kMaxLayers) fail("{} has {} layers; the limit is {}", what, layers, kMaxLayers);
}

void check_json_limits(std::string_view source, std::string_view what, int64_t most_values) {
  int64_t depth = 0;
  int64_t values = 1;  // Each of the others follows a comma or an opening bracket.
  for (size_t at = 0; at < source.size(); ++at) {
    switch (source[at]) {
      case '"':
      case '/': at = end_of_json_text(source, at); break;
      case '[':
      case '{':
        if (++depth > kMaxJsonDepth) fail("{} is nested more than {} deep", what, kMaxJsonDepth);
        [[fallthrough]];
      case ',':
        if (++values > most_values) fail("{} holds more than {} values", what, most_values);
        break;
      case ']':
      case '}': --depth; break;
      default: break;
    }
  }
}

}  // namespace firstdiff
