// Values as Python source. Whatever a bundle holds, the result is a literal or a plain name.
#pragma once

#include <string>
#include <string_view>

namespace firstdiff {

/// The literal is in ASCII, and on one line.
std::string python_string(std::string_view raw);

std::string python_real(double value);
inline std::string python_bool(bool value) { return value ? "True" : "False"; }

/// Whether it is a short ASCII name that Python does not reserve.
bool is_python_name(std::string_view word);

}  // namespace firstdiff
