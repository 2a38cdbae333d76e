#include "compare/report/stack_table.h"

#include <map>

namespace firstdiff {
namespace {

using Facts = std::vector<std::pair<std::string, std::string>>;

Facts machine_facts(const StackDescription& stack) {
  return {{"back end", stack.backend}, {"device", stack.device}, {"driver", stack.driver}};
}

Facts library_facts(const StackDescription& stack) {
  Facts facts;
  for (const auto& [name, version, path] : stack.libraries) {
    facts.emplace_back(name, version.empty() ? path.substr(path.rfind('/') + 1) : version);
  }
  return facts;
}

Facts property_facts(const StackDescription& stack) {
  return {stack.properties.begin(), stack.properties.end()};
}

Facts environment_facts(const StackDescription& stack) {
  Facts facts;
  for (const auto& [name, value] : stack.environment) {
    facts.emplace_back(name, value.empty() ? "''" : value);
  }
  return facts;
}

}  // namespace

bool has_two_stacks(const Report& report) {
  return report.replay_stack && !report.replay_stack->backend.empty();
}

std::vector<StackFact> stack_facts(const Report& report) {
  std::vector<StackFact> facts;
  std::map<std::string, size_t> places;
  const auto add = [&](const Facts& of_one_side, std::string StackFact::*side) {
    for (const auto& [name, value] : of_one_side) {
      if (value.empty()) continue;
      const auto [place, fresh] = places.try_emplace(name, facts.size());
      if (fresh) facts.push_back({name});
      std::string& known = facts[place->second].*side;
      if (known != value) known += known.empty() ? value : ", " + value;
    }
  };
  for (const auto group : {machine_facts, library_facts, property_facts, environment_facts}) {
    add(group(report.capture_stack), &StackFact::capture);
    if (report.replay_stack) add(group(*report.replay_stack), &StackFact::replay);
  }
  for (StackFact& fact : facts) {
    fact.differs = has_two_stacks(report) && fact.capture != fact.replay;
  }
  return facts;
}

}  // namespace firstdiff
