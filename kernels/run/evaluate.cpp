#include "kernels/run/evaluate.h"

#include <algorithm>

#include "kernels/run/invocation.h"
#include "kernels/run/parts.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {

Call with_inputs_preserved(Memory& memory, Call call, std::vector<Buffer>& copies) {
  for (View& input : call.inputs) {
    const auto overwrites = [&](const View& output) { return overlap(input, output); };
    if (std::ranges::none_of(call.outputs, overwrites)) continue;
    std::byte* copy = copies.emplace_back(memory.allocate(reach_of(input))).get();
    memory.copy(copy, input.data, reach_of(input));
    input.data = copy;
  }
  return call;
}

Launch evaluate(Device& device, const Call& call) {
  const auto evaluate_part = [&](const Call& part) { return evaluate(device, part); };
  if (const auto launch = run_parts(device.memory(), call, evaluate_part)) return *launch;
  std::vector<Buffer> copies;
  const Call safe = with_inputs_preserved(device.memory(), call, copies);
  const Plan plan = plan_of(safe);
  const Arithmetic arithmetic = plain_arithmetic(safe.outputs.at(0).dtype);
  for (int output = 0; output < std::ssize(safe.outputs); ++output) {
    with_tables(device, bind(plan, safe, output, arithmetic, false),
                [&](const Invocation& part) { device.compute(part); });
  }
  return {.library = "firstdiff", .method = Method::kDirect, .settings = {{"compute", "float64"}}};
}

}  // namespace firstdiff
