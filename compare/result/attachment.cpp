#include "compare/result/attachment.h"

#include "capture/cut/slice.h"

namespace firstdiff {

std::vector<PrivateValues> private_values(const Graph& graph) {
  std::vector<PrivateValues> values;
  for (const Source& source : graph.sources) {
    const Tensor& tensor = graph.tensor(source.tensor);
    if (is_private(source) && element_count(tensor.type.shape) > 0)
      values.push_back({tensor.name, source.kind, source.left_out});
  }
  return values;
}

}  // namespace firstdiff
