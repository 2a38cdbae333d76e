#include "tools/pack/zip_script.h"

#include "capture/cut/slice.h"
#include "capture/live/dataflow.h"
#include "capture/run/host_values.h"
#include "kernels/core/backend.h"
#include "kernels/run/packed.h"
#include "tools/reduce/recomputed_operands.h"

namespace firstdiff {
namespace {

int64_t operand_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const TensorId id : std::set(graph.layers[0].inputs.begin(), graph.layers[0].inputs.end())) {
    if (id != kNoTensor) bytes += byte_count(live::without_repeats(graph.tensor(id)).type);
  }
  return bytes;
}

/// The finding's right values hold only for the very operands that were judged.
void require_judged_operands(const Model& model, const std::vector<uint64_t>& digests) {
  const std::vector<TensorId>& inputs = model.graph.layers[0].inputs;
  for (size_t i = 0; i < std::min(inputs.size(), digests.size()); ++i) {
    if (inputs[i] == kNoTensor) continue;
    const ArrayPtr values = first_layer_input(model, inputs[i]);
    if (combined_digest(values->type(), digests_of(*values)) != digests[i]) {
      fail<Unsupported>(
          "the bundle lacks the layer's operands, and they come out differently here; pack it "
          "where it was made, or make it with --keep full");
    }
  }
}

}  // namespace

Script script_of_layer(Bundle bundle, const ScriptRequest& request,
                       const std::set<TensorId>& withheld, int64_t most_bytes) {
  if (!request.obstacle.empty()) throw Unsupported(request.obstacle);
  if (!request.recomputed.empty()) supply_recomputed(bundle, request.recomputed);
  const Slice slice = slice_of(bundle, {request.subject.layer});
  if (slice.layers.size() > 1)
    fail<Unsupported>("the bundle lacks the layer's operands, and no replay here computed them");
  for (const Source& source : slice.graph.sources) {
    if (source.left_out || withheld.contains(slice.origins[source.tensor]))
      fail<Unsupported>("it would need the weights");
  }
  if (operand_bytes(slice.graph) > most_bytes) throw Unsupported(kOperandsDoNotFit);
  const Model model = model_of(bundle, slice);
  if (!request.recomputed.empty()) require_judged_operands(model, request.input_digests);
  return write_script(model, request.finding);
}

}  // namespace firstdiff
