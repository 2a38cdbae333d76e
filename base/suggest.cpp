#include "base/suggest.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/text.h"

namespace firstdiff {
namespace {

constexpr size_t kMostNamesListed = 16;
constexpr size_t kLongestNameCompared = 200;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t typing_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> before_last = std::move(last);
    last = row;
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replacement = same_letter(a[i - 1], b[j - 1]) ? 0 : 1;
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + replacement});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> closest_name(std::string_view typed,
                                        const std::vector<std::string>& known) {
  std::optional<std::string> closest;
  size_t too_far = typed.size() / 3 + 1;
  for (const std::string& name : known) {
    if (std::max(name.size(), typed.size()) > kLongestNameCompared) continue;
    if (const size_t distance = typing_distance(typed, name); distance < too_far) {
      too_far = distance;
      closest = name;
    }
  }
  return closest;
}

std::string suggest(std::string_view typed, const std::vector<std::string>& known) {
  if (known.empty()) return "there are none";
  const size_t shown = std::min(known.size(), kMostNamesListed);
  std::string list = join(std::span(known).first(shown), ", ");
  if (shown < known.size()) list += text(" and {} more", known.size() - shown);
  const std::optional<std::string> closest = closest_name(typed, known);
  return printable(closest ? text("did you mean '{}'? Expected one of: {}", *closest, list)
                           : text("expected one of: {}", list));
}

}  // namespace firstdiff
