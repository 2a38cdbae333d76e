#include "tools/matrix/shareable_results.h"

#include <map>

#include "base/anonymous.h"
#include "base/text.h"

namespace firstdiff {
namespace {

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

  void hide_notes(std::vector<std::string>& notes) const {
    for (std::string& note : notes) note = hide_(note);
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

}  // namespace

Bisection shareable_result(Bisection bisection) {
  ResultHider hider(anonymous);
  for (Swap& swap : bisection.swaps) {
    // Its name starts with that of the good stack.
    std::string good = bisection.stacks.at(bisection.good_of(bisection.turns.at(0))).name;
    const std::string rest = swap.result.name.substr(good.size());
    hider.hide_name(good);
    swap.result.name = good + rest;
    hider.hide_findings(swap.result);
  }
  for (StackResult& stack : bisection.stacks) {
    hider.hide_name(stack.name);
    hider.hide_findings(stack);
  }
  for (std::string& name : bisection.unplaced) hider.hide_name(name);
  hider.hide_notes(bisection.notes);
  return bisection;
}

Matrix shareable_result(Matrix matrix) {
  ResultHider hider(anonymous_but_for_hosts);
  for (Cell& cell : matrix.cells) {
    hider.hide_name(cell.file);
    hider.hide_name(cell.result.name);
    hider.hide_findings(cell.result);
  }
  hider.hide_notes(matrix.notes);
  return matrix;
}

}  // namespace firstdiff
