#include "compare/attachment.h"

#include "capture/cut/slice.h"

namespace firstdiff {

std::vector<PrivateValues> private_values(const Graph& graph) {
  std::vector<PrivateValues> values;
  for (const Source& source : graph.sources) {
    if (is_private(source) && !source.left_out)
      values.push_back({graph.tensor(source.tensor).name, source.kind});
  }
  return values;
}

}  // namespace firstdiff
