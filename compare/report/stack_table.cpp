#include "compare/report/stack_table.h"

#include <map>

namespace firstdiff {

bool has_two_stacks(const Report& report) {
  return report.replay_stack && !report.replay_stack->backend.empty();
}

std::vector<StackFact> stack_facts(const Report& report) {
  std::vector<StackFact> facts;
  std::map<std::string, size_t> places;
  const auto each_side = [&](const auto& visit) {
    const auto adder = [&](std::string StackFact::*side) {
      return [&, side](const std::string& name, const std::string& value) {
        if (value.empty()) return;
        const auto [place, fresh] = places.try_emplace(name, facts.size());
        if (fresh) facts.push_back({name});
        std::string& known = facts[place->second].*side;
        if (known != value) known += known.empty() ? value : ", " + value;
      };
    };
    visit(report.capture_stack, adder(&StackFact::capture));
    if (report.replay_stack) visit(*report.replay_stack, adder(&StackFact::replay));
  };
  each_side([](const StackDescription& stack, const auto& add) {
    add("back end", stack.backend);
    add("device", stack.device);
    add("driver", stack.driver);
  });
  each_side([](const StackDescription& stack, const auto& add) {
    for (const auto& [name, version, path] : stack.libraries) {
      add(name, version.empty() ? path.substr(path.rfind('/') + 1) : version);
    }
  });
  each_side([](const StackDescription& stack, const auto& add) {
    for (const auto& [name, value] : stack.properties) add(name, value);
  });
  each_side([](const StackDescription& stack, const auto& add) {
    for (const auto& [name, value] : stack.environment) add(name, value.empty() ? "''" : value);
  });
  for (StackFact& fact : facts)
    fact.differs = has_two_stacks(report) && fact.capture != fact.replay;
  return facts;
}

}  // namespace firstdiff
