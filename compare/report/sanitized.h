// Making a stranger's string harmless to show. Every string of a bundle passes through here.
#pragma once

#include <string>
#include <string_view>

namespace firstdiff {

constexpr size_t kLongestName = 200;  ///< In bytes.
constexpr size_t kLongestSentence = 1000;

/// One line of valid UTF-8 in at most `longest` bytes, with "..." for the middle of a longer one.
/// Controls, invisible characters, marks that reorder text, malformed bytes and the ASCII
/// characters of `also` become escapes such as \x1b and \u202e.
std::string sanitized(std::string_view raw, size_t longest = kLongestSentence,
                      std::string_view also = "");

inline std::string sanitized_name(std::string_view raw) { return sanitized(raw, kLongestName); }

/// Valid UTF-8 in at most `longest` bytes, with "..." for its end. No character is split.
std::string clipped(std::string_view valid, size_t longest);

/// One word of a command line, quoted if it must be, and sanitized.
std::string shell_word(std::string_view raw);

}  // namespace firstdiff
