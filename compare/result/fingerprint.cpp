#include "compare/result/fingerprint.h"

#include "base/text.h"
#include "capture/stacks/cache.h"
#include "formats/core/element.h"
#include "kernels/core/digest.h"

namespace firstdiff {
namespace {

struct RunningHash {
  uint64_t value = 0;

  template <class Item>
  void add(const Item& item) {
    if constexpr (std::is_arithmetic_v<Item>) {
      value = digest_term(value ^ bits_of(static_cast<double>(item)), 0);
    } else {
      add(item.size());
      for (const auto& part : item) add(part);
    }
  }
};

}  // namespace

uint64_t hash_of_calls(const Graph& graph) {
  RunningHash hash;
  for (const Layer& layer : graph.layers) {
    for (const auto& [name, attribute] : layer.attributes) {
      hash.add(name);
      std::visit([&](const auto& value) { hash.add(value); }, attribute);
    }
    hash.add(layer.permissions.tf32);
    hash.add(layer.permissions.reduced_reduction);
    if (layer.framework) hash.add(layer.framework->arguments.str());
  }
  for (const Tensor& tensor : graph.tensors) {
    hash.add(tensor.strides);
    hash.add(tensor.offset);
  }
  return hash.value;
}

std::string layers_fingerprint(const Report& report) {
  std::string layers;
  for (const LayerReport& row : report.layers) {
    layers += text("\n{} {}", row.name, row.op);
    for (const NamedType& output : row.outputs) layers += " " + shape_text(output.type.shape);
  }
  return cache_key(layers);
}

std::string bundle_fingerprint(const Report& report) {
  std::string inputs = text("inputs {:x}", report.calls_hash);
  for (const LayerReport& row : report.layers) {
    for (const uint64_t digest : row.capture.input_digests) inputs += text(" {:x}", digest);
  }
  return text("{}-{}", layers_fingerprint(report), cache_key(inputs));
}

}  // namespace firstdiff
