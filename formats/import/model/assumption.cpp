#include "formats/import/model/assumption.h"

#include <algorithm>

namespace firstdiff {

bool Assumption::holds_for(const Array& actual) const {
  if (count_only) return count_nonzero(*values) == count_nonzero(actual);
  return read_bytes(*converted(values, actual.type().dtype)) == read_bytes(actual);
}

int64_t count_nonzero(const Array& array) {
  return std::ranges::count_if(read_values(array), [](double value) { return value != 0; });
}

}  // namespace firstdiff
