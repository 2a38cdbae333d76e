#include "tools/bisect/shareable_result.h"

namespace firstdiff {

Bisection shareable_result(Bisection bisection) {
  ResultHider hider(anonymous);
  for (Swap& swap : bisection.swaps) {
    // Its name starts with that of the good stack.
    std::string good = bisection.stacks.at(bisection.good_of(bisection.transitions.at(0))).name;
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

}  // namespace firstdiff
