// One stack's result, as the JSON of `bisect` and `matrix` gives it.
#pragma once

#include "compare/report/json_parts.h"
#include "tools/bisect/bisection.h"

namespace firstdiff {

inline Object result_json(const StackResult& result) {
  const bool ran = result.status == StackStatus::kGood || result.status == StackStatus::kBad;
  return {{"name", result.name},
          {"versions", result.versions},
          {"result", name_of(result.status)},
          {"verdict", ran ? Object(name_of(result.verdict)) : Object()},
          {"layer", word_or_null(result.layer)},
          {"tensor", word_or_null(result.tensor)},
          {"index", result.index ? Object(*result.index) : Object()},
          {"note", word_or_null(result.note)},
          {"mixture", word_or_null(result.mixture)},
          {"substituted", result.substituted}};
}

}  // namespace firstdiff
