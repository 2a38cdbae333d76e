// Debian ships no static fmt, so this file holds the one copy of its implementation.
#define FMT_HEADER_ONLY
#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace firstdiff {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::vector<std::string> parts_between(std::string_view whole, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < whole.size(); start += parts.back().size() + 1)
    parts.emplace_back(whole.substr(start, whole.find(separator, start) - start));
  return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

void add_once(std::vector<std::string>& words, const std::string& word) {
  if (std::ranges::count(words, word) == 0) words.push_back(word);
}

std::string in_lower_case(std::string word) {
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return word;
}

std::string index_text(std::span<const int64_t> index) {
  return fmt::format("[{}]", fmt::join(index, ", "));
}

std::string size_text(int64_t bytes) {
  constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB", "EB"};
  if (bytes < 1000) return count_text(bytes, "byte");
  auto amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 999.5; ++unit) amount /= 1000;
  return text("{:.3g} {}", amount, kUnits.at(unit));
}

std::string count_text(int64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<int64_t> version_numbers(const std::string& version) {
  std::vector<int64_t> numbers;
  const char* end = version.data() + version.size();
  for (const char* at = version.data(); at < end; ++at) {
    int64_t number = 0;
    const auto [next, error] = std::from_chars(at, end, number);
    if (error != std::errc()) break;
    numbers.push_back(number);
    at = next;
    if (at == end || *at != '.') break;
  }
  return numbers;
}

std::string printable(std::string_view raw) {
  std::string result;
  for (size_t i = 0; i < raw.size(); ++i) {
    const auto byte = static_cast<unsigned char>(raw[i]);
    const auto next = i + 1 < raw.size() ? static_cast<unsigned char>(raw[i + 1]) : 0U;
    if (byte == 0xC2 && next >= 0x80 && next <= 0x9F) {  // The C1 controls, in UTF-8.
      result += text("\\u{:04x}", next);
      ++i;
    } else if (byte < 0x20 || byte == 0x7F) {
      result += text("\\x{:02x}", static_cast<unsigned>(byte));
    } else {
      result += raw[i];
    }
  }
  return result;
}

}  // namespace firstdiff
