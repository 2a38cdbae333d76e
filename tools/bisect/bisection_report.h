// What `bisect` prints.
#pragma once

#include "tools/bisect/bisection.h"

namespace firstdiff {

/// "cuDNN 9.14.0  cuBLAS 13.1.0".
std::string versions_text(const Versions& versions);

/// "BAD: wrong at layer conv2, element [0, 6]". It is not sanitized yet.
std::string status_text(const StackResult& result);

/// One stack and its result, without a line break.
std::string result_line(const StackResult& result);

/// The bisection's own notes, and those that follow from its stacks.
std::vector<std::string> bisection_notes(const Bisection& bisection);

std::string render_bisection_text(const Bisection& bisection);

/// docs/reference/bisect.md lists the keys.
std::string render_bisection_json(const Bisection& bisection);

}  // namespace firstdiff
