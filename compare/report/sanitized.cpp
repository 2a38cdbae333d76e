#include "compare/report/sanitized.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/text.h"
#include "base/utf8.h"

namespace firstdiff {
namespace {

constexpr std::string_view kEllipsis = "...";

bool continues_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80; }

/// Controls, line separators, direction marks, and characters that take no room.
bool is_hidden(uint32_t point) {
  constexpr std::array<std::pair<uint32_t, uint32_t>, 11> kRanges{{{0, 0x1F},
                                                                   {0x7F, 0x9F},
                                                                   {0xAD, 0xAD},
                                                                   {0x61C, 0x61C},
                                                                   {0x180E, 0x180E},
                                                                   {0x200B, 0x200F},
                                                                   {0x2028, 0x202E},
                                                                   {0x2060, 0x206F},
                                                                   {0xFEFF, 0xFEFF},
                                                                   {0xFFF9, 0xFFFB},
                                                                   {0xE0000, 0xE0FFF}}};
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return point >= range.first && point <= range.second; });
}

std::string with_escapes(std::string_view raw, std::string_view also) {
  std::string result;
  while (!raw.empty()) {
    const auto [point, length] = first_character(raw);
    if (length > 0 && !is_hidden(point) && also.find(raw[0]) == std::string_view::npos) {
      result += raw.substr(0, length);
    } else if (length <= 1) {
      result += text("\\x{:02x}", static_cast<uint8_t>(raw[0]));
    } else {
      result += point > 0xFFFF ? text("\\U{:08x}", point) : text("\\u{:04x}", point);
    }
    raw.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace

std::string clipped(std::string_view valid, size_t longest) {
  if (valid.size() <= longest) return std::string(valid);
  size_t end = longest - std::min(longest, kEllipsis.size());
  while (end > 0 && continues_character(valid[end])) --end;
  return text("{}{}", valid.substr(0, end), kEllipsis.substr(0, longest));
}

std::string sanitized(std::string_view raw, size_t longest, std::string_view also) {
  std::string whole = with_escapes(raw, also);
  if (whole.size() <= longest) return whole;
  // Long names mostly differ at their ends.
  size_t tail = whole.size() - longest / 3;
  while (tail < whole.size() && continues_character(whole[tail])) ++tail;
  return clipped(whole, longest - longest / 3) + whole.substr(tail);
}

std::string shell_word(std::string_view raw) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%";
  if (!raw.empty() && raw.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(raw);
  if (with_escapes(raw, "") != raw) return text("$'{}'", with_escapes(raw, "'\\"));
  std::string word = "'";
  for (const char letter : raw) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace firstdiff
