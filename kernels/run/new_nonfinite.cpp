#include "kernels/run/new_nonfinite.h"

#include <algorithm>
#include <numeric>

#include "kernels/core/views.h"
#include "kernels/run/packed.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff {
namespace {

constexpr size_t kMostOperandsShown = 6;

ValueKinds kinds_of_number(double value) {
  if (is_nan(value)) return kHasNan;
  if (!is_finite(value)) return kHasInfinity;
  return value <= -format_of(DType::kFloat16).largest() ? kHasMaskValue : 0;
}

/// The kinds among the arguments that are no tensors, as in masked_fill(mask, -inf).
ValueKinds kinds_asked_for(const Layer& layer) {
  ValueKinds kinds = 0;
  for (const auto& [name, attribute] : layer.attributes) {
    if (const auto* number = std::get_if<double>(&attribute)) kinds |= kinds_of_number(*number);
  }
  if (!layer.framework) return kinds;
  // python/firstdiff/calls/call.py spells such numbers out.
  const auto has = [&](const char* word) {
    return layer.framework->arguments.str().find(word) != std::string::npos;
  };
  return kinds | (has(R"("nan")") ? kHasNan : 0) |
         (has(R"("inf")") || has(R"("-inf")") ? kHasInfinity : 0);
}

/// The logarithm of the sum that fused attention keeps is infinite for masked and padded rows.
bool is_attention_statistic(const Layer& layer, int64_t output) {
  return layer.framework && layer.framework->results.at(output) != 0 &&
         layer.call.find("attention") != std::string::npos &&
         layer.call.find("backward") == std::string::npos;
}

/// The float inputs from which this output is computed, as positions in Layer::inputs.
std::vector<int64_t> float_inputs_of(const Call& whole, int64_t output) {
  const Call own = own_operands(whole);
  std::vector<int64_t> positions(own.inputs.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (whole.layer->op == "for_each") positions = plan_of(own).parts.at(output).operands;
  std::erase_if(positions, [&](int64_t position) {
    return own.inputs.at(position).count() == 0 || !is_float(own.inputs[position].dtype);
  });
  return positions;
}

struct Element {
  int64_t position = 0;
  double value = 0;
};

/// The first element of these kinds, or else the one of the largest magnitude.
Element first_of_kinds(Device& device, const View& view, ValueKinds kinds) {
  const Packed values(device, view);
  const int64_t size = size_of(view.dtype);
  std::vector<std::byte> chunk;
  Element largest;
  for (int64_t start = 0; start < values.bytes(); start += kChunkBytes) {
    chunk.resize(static_cast<size_t>(std::min(kChunkBytes, values.bytes() - start)));
    values.read(start, chunk);
    for (int64_t i = 0; i < std::ssize(chunk) / size; ++i) {
      const Element element{start / size + i,
                            decode(view.dtype, load_bits(chunk.data(), view.dtype, i))};
      const ValueKinds infinity = element.value > 0 ? kHasPlusInfinity : kHasMinusInfinity;
      if (!is_finite(element.value) && ((is_nan(element.value) ? kHasNan : infinity) & kinds) != 0)
        return element;
      if (magnitude(element.value) > magnitude(largest.value)) largest = element;
    }
  }
  return largest;
}

bool broadcasts_to(const View& view, const View& whole) {
  for (int axis = 1; axis <= view.rank; ++axis) {
    const int64_t size = view.shape[view.rank - axis];
    if (axis > whole.rank || (size != 1 && size != whole.shape[whole.rank - axis])) return false;
  }
  return true;
}

double broadcast_value(Device& device, const View& view, const View& whole, int64_t position) {
  const int64_t size = size_of(view.dtype);
  const int64_t offset = operand_of(view).broadcast(operand_of(whole), position);
  uint64_t bits = 0;
  device.memory().download(std::as_writable_bytes(std::span(&bits, 1)).first(size),
                           static_cast<const std::byte*>(view.data) + offset * size);
  return decode(view.dtype, bits);
}

std::optional<NewNonfinite> new_in_output(Device& device, const Call& call, int64_t output,
                                          ValueKinds made) {
  const std::vector<int64_t> inputs = float_inputs_of(call, output);
  std::vector<SummaryRequest> requests;
  requests.reserve(inputs.size());
  for (const int64_t input : inputs) requests.push_back({call.inputs[input]});
  ValueKinds had = kinds_asked_for(*call.layer);
  for (const ViewSummary& summary : device.summarize(requests)) had |= summary.kinds;
  for (const auto& [view, with_sample] : requests) {
    if (view.rank == 0) had |= kinds_of_number(broadcast_value(device, view, view, 0));
  }
  const bool spreads = spreads_nans(*call.layer);
  const ValueKinds news = new_kinds(made, had, spreads);
  if (news == 0) return std::nullopt;

  const View& result = call.outputs[output];
  const Element element = first_of_kinds(device, result, news);
  NewNonfinite found{Place{output, element.position}, element.value, (had & kHasNan) != 0};
  found.elementwise = !spreads && call.layer->op != "cumsum" &&
                      std::ranges::all_of(requests, [&](const SummaryRequest& request) {
                        return broadcasts_to(request.view, result);
                      });
  for (const int64_t input : std::span(inputs).first(std::min(inputs.size(), kMostOperandsShown))) {
    const View& view = call.inputs[input];
    found.operands.push_back({input, found.elementwise
                                         ? broadcast_value(device, view, result, element.position)
                                         : first_of_kinds(device, view, kHasNonfinite).value});
  }
  return found;
}

}  // namespace

bool spreads_nans(const Layer& layer) {
  constexpr std::array kWords{"matmul",        "gemm",       "einsum",     "conv",
                              "attention",     "norm",       "softmax",    "loss",
                              "cross_entropy", "reduce_sum", "reduce_mean"};
  const std::string& name = layer.op == kOpaque ? layer.call : layer.op;
  return !(layer.framework && layer.framework->random) &&
         std::ranges::any_of(
             kWords, [&](const char* word) { return name.find(word) != std::string::npos; });
}

std::optional<NewNonfinite> find_new_nonfinite(Device& device, const Call& call,
                                               std::span<const ValueKinds> made) {
  std::optional<NewNonfinite> infinity;
  for (int64_t output = 0; output < std::ssize(made); ++output) {
    const ValueKinds wanted = infinity ? kHasNan : kHasNonfinite;
    if ((made[output] & wanted) == 0 || is_attention_statistic(*call.layer, output)) continue;
    std::optional<NewNonfinite> found = new_in_output(device, call, output, made[output]);
    if (found && is_nan(found->value)) return found;
    if (!infinity) infinity = std::move(found);
  }
  return infinity;
}

}  // namespace firstdiff
