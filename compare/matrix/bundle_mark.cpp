#include "compare/matrix/bundle_mark.h"

#include "capture/stacks/cache.h"
#include "formats/text.h"

namespace firstdiff {

std::string layers_mark(const Report& report) {
  std::string layers;
  for (const LayerReport& row : report.layers) {
    layers += text("\n{} {}", row.name, row.op);
    for (const NamedType& output : row.outputs) layers += " " + shape_text(output.type.shape);
  }
  return cache_key(layers);
}

std::string bundle_mark(const Report& report) {
  std::string inputs = "inputs";
  for (const LayerReport& row : report.layers) {
    for (const uint64_t digest : row.capture.input_digests) inputs += text(" {:x}", digest);
  }
  return text("{}-{}", layers_mark(report), cache_key(inputs));
}

}  // namespace firstdiff
