// String formatting for messages and reports.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace firstdiff {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt 9 has only the implicit conversion, which fmt 12 deprecates.
template <class Pattern>
fmt::string_view pattern_text(const Pattern& pattern) {
#if FMT_VERSION >= 100000
  return pattern.get();
#else
  return pattern;
#endif
}

/// fmt::format, with fmt's implementation compiled once (text.cpp) instead of in every file.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...));
}

std::string join(std::span<const std::string> parts, std::string_view separator);

/// Splits `whole` at each separator. A separator at the end adds no empty part.
std::vector<std::string> parts_between(std::string_view whole, char separator);

void add_once(std::vector<std::string>& words, const std::string& word);

/// Changes only ASCII letters.
std::string in_lower_case(std::string word);

/// "[11, 0, 0, 0]".
std::string index_text(std::span<const int64_t> index);

/// "4.73 GB", in decimal units.
std::string size_text(int64_t bytes);

/// "1 layer", "2 layers".
std::string count_text(int64_t count, std::string_view noun);

/// The leading numbers of "2.11.0+cu130" or "9.14.*".
std::vector<int64_t> version_numbers(const std::string& version);

/// Escapes control characters, so that a name from a file cannot steer a terminal.
std::string printable(std::string_view raw);

}  // namespace firstdiff
