#include "kernels/referee/judging/flush_to_zero.h"

#include <algorithm>

#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/judging/explanation_search.h"
#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// A processor widens 16-bit floats to float32, in which float16 has no subnormal numbers.
bool is_flushed(double value, DType dtype) {
  return value != 0 && magnitude(value) < plain_arithmetic(dtype).compute.smallest_normal();
}

/// Flushes the view in place. A float64 scalar is flushed as if it had the result's dtype.
void flush(const View& view, DType result) {
  if (!view.present() || !is_float(view.dtype)) return;
  const Operand operand = operand_of(view);
  const DType used = operand.size == 1 && view.dtype == DType::kFloat64 ? result : view.dtype;
  for (int64_t position = 0; position < operand.size; ++position) {
    const int64_t offset = operand.at(position);
    const double value = operand.real(offset);
    if (is_flushed(value, used))
      store_bits(view.data, view.dtype, offset, encode(view.dtype, value * 0));
  }
}

/// What an output should be with the call's operands, and where it is not.
class ExpectedOutput {
 public:
  ExpectedOutput(HostMirror& mirror, Call call, int output, Method method)
      : failures_(static_cast<size_t>(math::divide_up(call.outputs[output].count(), 32))) {
    const Plan plan = plan_of(call);
    Device& cpu = cpu_device();
    const Arithmetic arithmetic = applied_bounds_for(cpu, plan, call, output, method).arithmetic;
    scan_output(cpu, plan, call, output, arithmetic, failures_.data(), true);
    call.outputs[output] = mirror.fetch(call.outputs[output]);
    values_ = operand_of(call.outputs[output]);
    with_tables(cpu, bind(plan, call, output, plain_arithmetic(values_.dtype), false),
                [&](const Invocation& part) { cpu.compute(part); });
  }

  [[nodiscard]] bool fails(int64_t position) const {
    return (failures_[position / 32] >> (position % 32) & 1U) != 0;
  }
  [[nodiscard]] bool is_subnormal(int64_t offset) const {
    return is_flushed(values_.real(offset), values_.dtype);
  }
  [[nodiscard]] uint64_t bits(int64_t offset) const { return values_.bits(offset); }

 private:
  std::vector<uint32_t> failures_;
  Operand values_;
};

}  // namespace

Call with_flush_to_zero_undone(HostMirror& mirror, const Call& call, int output, Method method) {
  Call plain = call;
  for (auto* views : {&plain.inputs, &plain.outputs}) {
    for (View& view : *views) view = mirror.fetch(view);
  }
  const Operand result = operand_of(plain.outputs[output]);

  Layer layer = *call.layer;
  for (auto& [name, attribute] : layer.attributes) {
    auto* number = std::get_if<double>(&attribute);
    if (number != nullptr && is_flushed(*number, result.dtype)) *number = 0;
  }
  Call flushed{&layer, call.inputs, plain.outputs};
  // The output is flushed too: a maximum sees subnormal numbers as ties, and copies one unchanged.
  flushed.outputs[output] = call.outputs[output];
  const auto fetch_flushed = [&](View& view) {
    view = mirror.fetch(view);
    flush(view, result.dtype);
  };
  std::ranges::for_each(flushed.inputs, fetch_flushed);
  fetch_flushed(flushed.outputs[output]);

  HostMirror scratch(cpu_device());
  const ExpectedOutput without(scratch, plain, output, method);
  const ExpectedOutput with(scratch, flushed, output, method);
  for (int64_t position = 0; position < result.size; ++position) {
    const int64_t offset = result.at(position);
    const bool underflowed =
        result.real(offset) == 0 && (with.is_subnormal(offset) || without.is_subnormal(offset));
    if (without.fails(position) && (underflowed || !with.fails(position)))
      store_bits(result.data, result.dtype, offset, without.bits(offset));
  }
  return plain;
}

}  // namespace firstdiff
