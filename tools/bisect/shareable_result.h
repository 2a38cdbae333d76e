// Makes the result of `bisect` fit to be pasted into a public issue. The terminal and the JSON
// have stacks and files as they were typed, since people and programs use those again.
#pragma once

#include <map>

#include "base/anonymous.h"
#include "base/text.h"
#include "tools/bisect/bisection.h"

namespace firstdiff {

class ResultHider {
 public:
  explicit ResultHider(std::string (*hide)(std::string_view)) : hide_(hide) {}

  /// Cells are told apart by their stacks and files, so two names must not become one.
  void hide_name(std::string& name) {
    const auto [found, is_new] = names_.try_emplace(name);
    if (is_new) {
      const std::string hidden = hide_(name);
      const int64_t count = ++uses_[hidden];
      found->second = count == 1 ? hidden : text("{} ({})", hidden, count);
    }
    name = found->second;
  }

  void hide_notes(Notes& notes) const {
    for (Note& note : notes) note.detail = hide_(note.detail);
  }

  void hide_findings(StackResult& result) const {
    result.layer = anonymous_name(result.layer);
    result.note = hide_(result.note);
    result.mixture = hide_(result.mixture);
    for (auto& [what, layer] : result.substituted) layer = anonymous_name(layer);
  }

 private:
  std::string (*hide_)(std::string_view);
  std::map<std::string, std::string> names_;
  std::map<std::string, int64_t> uses_;
};

/// Makes names and notes anonymous. Names that differed still differ.
Bisection shareable_result(Bisection bisection);

}  // namespace firstdiff
