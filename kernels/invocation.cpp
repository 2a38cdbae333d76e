#include "kernels/invocation.h"

namespace firstdiff {

Arithmetic plain_arithmetic(DType dtype) {
  return {.compute = format_of(dtype == DType::kFloat64 ? dtype : DType::kFloat32),
          .result = format_of(dtype)};
}

Invocation bind(const Plan& plan, const Call& call, int output, const Arithmetic& arithmetic,
                bool judging) {
  Invocation invocation{.kernel = plan.kernel,
                        .reference = plan.reference,
                        .settings = {.inputs = static_cast<int32_t>(call.inputs.size()),
                                     .outputs = static_cast<int32_t>(call.outputs.size()),
                                     .output = output,
                                     .judging = judging,
                                     .arithmetic = arithmetic}};
  for (const View& view : call.inputs) invocation.operands.push_back(operand_of(view));
  for (const View& view : call.outputs) invocation.operands.push_back(operand_of(view));
  for (int stage = 0; stage < plan.kernel->stages; ++stage) {
    const int64_t rows =
        plan.kernel->table_rows(plan.reference.data(), invocation.context(), stage);
    invocation.operands.push_back(
        operand_of(contiguous_view(nullptr, {DType::kFloat64, {rows, kRowWidth}})));
  }
  return invocation;
}

std::vector<Buffer> fill_tables(Device& device, Invocation& invocation) {
  std::vector<Buffer> tables;
  const int first = invocation.settings.inputs + invocation.settings.outputs;
  for (invocation.stage = 0; invocation.stage < invocation.kernel->stages; ++invocation.stage) {
    Operand& table = invocation.operands[first + invocation.stage];
    if (table.size == 0) continue;
    table.data = tables.emplace_back(device.memory().allocate(reach_of(table))).get();
    device.compute(invocation);
  }
  invocation.stage = Invocation::kNoStage;
  return tables;
}

}  // namespace firstdiff
