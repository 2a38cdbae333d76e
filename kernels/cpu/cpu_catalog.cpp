#include "kernels/cpu/cpu_catalog.h"

#include "kernels/cpu/cpu_device.h"
#include "kernels/run/evaluate.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff {
namespace {

class Catalog final : public OpCatalog {
 public:
  [[nodiscard]] std::vector<std::string> names() const override { return op_names(); }

  [[nodiscard]] std::vector<OutputType> infer(const Graph& graph,
                                              const Layer& layer) const override {
    return plan_of(own_operands(call_without_data(graph, layer))).outputs;
  }

  [[nodiscard]] std::vector<ArrayPtr> evaluate(const Graph& graph, const Layer& layer,
                                               const std::vector<ArrayPtr>& inputs) const override {
    Call call{.layer = &layer};
    std::vector<std::vector<std::byte>> operands;
    for (const ArrayPtr& input : inputs) {
      operands.push_back(input ? read_bytes(*input) : std::vector<std::byte>{});
      call.inputs.push_back(input ? contiguous_view(operands.back().data(), input->type())
                                  : View{});
    }
    std::vector<std::vector<std::byte>> results;
    for (const Output& output : layer.outputs) {
      const TensorType& type = graph.tensor(output.tensor).type;
      call.outputs.push_back(contiguous_view(results.emplace_back(byte_count(type)).data(), type));
    }
    firstdiff::evaluate(cpu_device(), call);
    std::vector<ArrayPtr> arrays;
    for (size_t i = 0; i < results.size(); ++i) {
      arrays.push_back(array_from_bytes(type_of(call.outputs[i]), std::move(results[i])));
    }
    return arrays;
  }

  [[nodiscard]] ArrayPtr generate(const TensorType& type, const Recipe& recipe) const override {
    std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
    cpu_device().generate(recipe, contiguous_view(bytes.data(), type));
    return array_from_bytes(type, std::move(bytes));
  }
};

}  // namespace

const OpCatalog& op_catalog() {
  static const Catalog kCatalog;
  return kCatalog;
}

}  // namespace firstdiff
