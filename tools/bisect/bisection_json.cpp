// These keys are a contract: add to them, but never rename or remove one.
#include "compare/report/json_parts.h"
#include "tools/bisect/bisection_report.h"
#include "tools/bisect/stack_result_json.h"

namespace firstdiff {
namespace {

Object transition_json(const Bisection& bisection, const Transition& transition) {
  const bool is_regression = bisection.is_regression(transition);
  Object between = Object::array();
  for (int64_t i = transition.older + 1; i < transition.newer; ++i)
    between.push_back(bisection.stacks[i].name);
  return {{is_regression ? "last_good" : "last_bad", bisection.stacks[transition.older].name},
          {is_regression ? "first_bad" : "first_good", bisection.stacks[transition.newer].name},
          {"layer", word_or_null(bisection.stacks[bisection.bad_of(transition)].layer)},
          {"skipped_between", between}};
}

}  // namespace

std::string render_bisection_json(const Bisection& bisection) {
  Object object{{"schema", kSchema}, {"command", "bisect"}};
  for (const char* key :
       {"last_good", "first_bad", "last_bad", "first_good", "layer", "skipped_between"})
    object[key] = nullptr;
  if (!bisection.transitions.empty())
    object.update(transition_json(bisection, bisection.transitions.front()));
  object["unplaced"] = bisection.unplaced;
  object["culprits"] = bisection.culprits;
  for (const char* key : {"turns", "stacks", "swaps"}) object[key] = Object::array();
  for (const Transition& transition : bisection.transitions)
    object["turns"].push_back(transition_json(bisection, transition));
  for (const StackResult& stack : bisection.stacks) object["stacks"].push_back(result_json(stack));
  for (const Swap& swap : bisection.swaps)
    object["swaps"].emplace_back(result_json(swap.result))["library"] = swap.component;
  object.update({{"runs", bisection.runs},
                 {"resumed", bisection.resumed},
                 {"notes", bisection_notes(bisection)}});
  return dumped(object);
}

}  // namespace firstdiff
