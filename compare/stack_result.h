// A replay in one word: good, bad or skipped.
#pragma once

#include "compare/bisection.h"
#include "compare/report.h"

namespace firstdiff {

Versions versions_in(const StackDescription& stack);

/// Of a replay that was judged alone. The result has no name yet.
StackResult stack_result(const Report& report, FailOn fail_on);

}  // namespace firstdiff
