// Decoding and checking UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace firstdiff {

struct Character {
  uint32_t point = 0;
  size_t length = 0;  ///< In bytes. It is 0 if they are not valid UTF-8.
};

Character first_character(std::string_view bytes);

bool is_utf8(std::string_view bytes);

/// Escapes NUL and the bytes that are not valid UTF-8 as \xNN.
std::string valid_utf8(std::string_view bytes);

}  // namespace firstdiff
