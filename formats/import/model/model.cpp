#include "formats/import/model/model.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "base/error.h"

namespace firstdiff {
namespace {

std::string_view without_spaces_around(std::string_view word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  return word;
}

// Shapes are pasted from Python, as (16, 3), (16,) or [16, 3], and from papers, with a times sign.
std::string without_shape_punctuation(std::string_view typed) {
  typed = without_spaces_around(typed);
  if ((typed.starts_with('(') && typed.ends_with(')')) ||
      (typed.starts_with('[') && typed.ends_with(']'))) {
    typed = typed.substr(1, typed.size() - 2);
    if (typed.ends_with(',')) typed.remove_suffix(1);
  }
  constexpr std::string_view kTimes = "\xC3\x97";
  return boost::replace_all_copy(std::string(typed), kTimes, "x");
}

}  // namespace

Shape parse_shape(const std::string& typed) {
  if (typed == "scalar") return {};
  const std::string sizes = without_shape_punctuation(typed);
  Shape shape;
  for (size_t start = 0; start <= sizes.size();) {
    const size_t end = std::min(sizes.find_first_of("xX,", start), sizes.size());
    const std::string_view word = without_spaces_around({sizes.data() + start, end - start});
    int64_t size = -1;
    const char* last = word.data() + word.size();
    if (std::from_chars(word.data(), last, size).ptr != last || size < 0) {
      fail("'{}' is not a shape; write it like 16x3x224x224", printable(typed));
    }
    shape.push_back(size);
    start = end + 1;
  }
  if (shape.size() > kMaxRank) {
    fail("shape {} has {} dimensions; the limit is {}", typed, shape.size(), kMaxRank);
  }
  element_count(shape);
  return shape;
}

}  // namespace firstdiff
