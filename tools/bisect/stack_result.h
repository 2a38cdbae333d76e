// A replay in one word: good, bad or skipped.
#pragma once

#include "compare/result/verdict.h"
#include "tools/bisect/bisection.h"

namespace firstdiff {

Versions versions_in(const StackDescription& stack);

/// The report must come from --judge replay. The result has no name yet.
StackResult stack_result(const Report& report, FailOn fail_on);

}  // namespace firstdiff
