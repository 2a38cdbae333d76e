#include "tools/pack/python_text.h"

#include <algorithm>

#include "base/text.h"
#include "formats/core/element.h"

namespace firstdiff {

std::string python_string(std::string_view raw) {
  std::string literal = "\"";
  for (const char letter : raw) {
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    literal += plain ? std::string(1, letter) : text("\\x{:02x}", static_cast<uint8_t>(letter));
  }
  return literal + "\"";
}

std::string python_real(double value) {
  if (!is_finite(value)) return text("float(\"{}\")", value);
  const std::string digits = text("{}", value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

bool is_python_name(std::string_view word) {
  constexpr std::string_view kReserved =
      " False None True and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield ";
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto fits = [&](char letter) {
    return letter == '_' || is_digit(letter) || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  return !word.empty() && word.size() <= 80 && !is_digit(word[0]) &&
         std::ranges::all_of(word, fits) &&
         kReserved.find(text(" {} ", word)) == std::string_view::npos;
}

}  // namespace firstdiff
