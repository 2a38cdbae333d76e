#include "kernels/run/work.h"

#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff {
namespace {

// In multiplications of a tiled product. The figures are rough, and for a CPU, where runs are long.
constexpr double kWorkPerLayer = 1e7;
constexpr double kWorkPerElement = 300;
constexpr double kWorkPerUntiledTerm = 100;

double work_of_terms(const Call& call) {
  const Plan plan = plan_of(call);
  double work = 0;
  for (size_t i = 0; i < plan.parts.size(); ++i)
    work += work_of_terms(plan.parts[i].call(call.outputs.at(i)));
  if (is_attention(call.layer->op)) {
    const View& key = call.inputs.at(call.layer->op == "attention" ? 1 : 2);
    return 2 * kWorkPerUntiledTerm * static_cast<double>(call.inputs.at(0).count()) *
           static_cast<double>(key.shape.at(key.rank - 2));
  }
  const Kernel* kernel = plan.kernel;
  if (kernel == nullptr || (kernel->product == nullptr && kernel->coded == nullptr)) return work;
  const auto size_of_product =
      kernel->product != nullptr ? kernel->product->size : kernel->coded->size;
  const ProductSize size = size_of_product(plan.reference.data());
  return static_cast<double>(call.outputs.at(0).count()) * static_cast<double>(size.depth) *
         (size.worth_tiling() ? 1 : kWorkPerUntiledTerm);
}

}  // namespace

double work_of(const Graph& graph, const Layer& layer) {
  double work = kWorkPerLayer;
  const Call call = call_without_data(graph, layer);
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) work += kWorkPerElement * static_cast<double>(view.count());
  }
  try {
    return work + (is_known_op(layer.op) ? work_of_terms(own_operands(call)) : 0);
  } catch (const Error&) {
    return work;  // Running the layer will say what is wrong with it.
  }
}

}  // namespace firstdiff
