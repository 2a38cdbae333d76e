#include "kernels/run/invocation.h"

#include <algorithm>
#include <numeric>

namespace firstdiff {
namespace {

/// 32 MiB on a CPU. A GPU needs 1 GiB to have enough lines for its threads, but the program that is
/// being watched may leave less.
int64_t row_limit(const Memory& memory, int64_t wanted) {
  constexpr int64_t kFewest = 1 << 20;
  if (memory.is_host() || wanted <= kFewest) return kFewest;
  return std::clamp<int64_t>(memory.free_bytes() / 2 / int64_t{sizeof(Row)}, kFewest, 1 << 25);
}

void fill_table(Device& device, Invocation& invocation) {
  const int64_t end = invocation.target().end;
  for (invocation.wave = 0;; ++invocation.wave) {
    device.compute(invocation);
    if (invocation.part().second >= end) return;
  }
}

}  // namespace

Arithmetic plain_arithmetic(DType dtype) {
  return {.compute = format_of(compute_dtype(dtype)), .result = format_of(dtype)};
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

void with_tables(Device& device, Invocation invocation,
                 const std::function<void(const Invocation&)>& work, int64_t most_rows) {
  Operand& result = invocation.operands[invocation.settings.inputs + invocation.settings.output];
  if (result.size == 0) return;
  const Kernel& kernel = *invocation.kernel;
  const std::span tables = std::span(invocation.operands).last(kernel.stages);
  const int64_t length =
      kernel.line_length == nullptr
          ? result.size
          : kernel.line_length(invocation.reference.data(), invocation.context());
  const int64_t lines = result.size / length;
  std::vector<int64_t> shares;
  for (const Operand& table : tables) shares.push_back(table.shape[0] / lines);
  const int64_t rows_per_line = std::accumulate(shares.begin(), shares.end(), int64_t{1});
  if (most_rows == 0) most_rows = row_limit(device.memory(), rows_per_line * lines);
  const int64_t at_once = std::clamp<int64_t>(most_rows / rows_per_line, 1, lines);

  std::vector<Buffer> buffers;
  for (int stage = 0; stage < kernel.stages; ++stage) {
    Operand& table = tables[stage];
    table =
        operand_of(contiguous_view(nullptr, {table.dtype, {at_once * shares[stage], kRowWidth}}));
    if (table.size > 0)
      table.data = buffers.emplace_back(device.memory().allocate(reach_of(table))).get();
  }
  for (int64_t first = 0; first < lines; first += at_once) {
    const int64_t end = std::min(first + at_once, lines);
    for (invocation.stage = 0; invocation.stage < kernel.stages; ++invocation.stage) {
      Operand& table = tables[invocation.stage];
      table.begin = first * shares[invocation.stage];
      table.end = end * shares[invocation.stage];
      if (table.size > 0) fill_table(device, invocation);
    }
    invocation.stage = Invocation::kNoStage;
    result.begin = first * length;
    result.end = end * length;
    work(invocation);
  }
}

}  // namespace firstdiff
