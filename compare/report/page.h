// What the HTML report is made of.
#pragma once

#include <string>
#include <string_view>

#include "compare/result/report.h"

namespace firstdiff {

/// The files of page/, embedded by cmake/EmbedPage.cmake. The hashes are SHA-256, in base 64.
struct PageParts {
  std::string_view body;
  std::string_view style;
  std::string_view style_hash;
  std::string_view script;
  std::string_view script_hash;
};

PageParts page_parts();

/// The JSON that the script reads. It is ASCII without a '<', so it cannot end its element.
std::string page_data(const Report& report);

}  // namespace firstdiff
