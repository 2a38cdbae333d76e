// The two stacks, fact by fact.
#pragma once

#include <string>
#include <vector>

#include "compare/result/report.h"

namespace firstdiff {

/// A side that lacks the fact has an empty string. Nothing here is sanitized yet.
struct StackFact {
  std::string name;
  std::string capture;
  std::string replay;
  bool differs = false;  ///< False unless both stacks are known.
};

/// The device, the driver, the libraries, the properties and the environment, in that order.
std::vector<StackFact> stack_facts(const Report& report);

/// Whether there is a replay side, and its stack was loaded.
bool has_two_stacks(const Report& report);

}  // namespace firstdiff
