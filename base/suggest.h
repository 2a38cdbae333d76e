// Help for a name that was mistyped.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firstdiff {

/// The known name that `typed` most likely misspells, if any is close.
std::optional<std::string> closest_name(std::string_view typed,
                                        const std::vector<std::string>& known);

/// "did you mean 'b'? Expected one of: a, b, c". A long list is cut short.
std::string suggest(std::string_view typed, const std::vector<std::string>& known);

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

}  // namespace firstdiff
