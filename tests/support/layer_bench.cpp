#include "tests/support/layer_bench.h"

#include "kernels/referee/judging/referee.h"
#include "kernels/run/packed.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff::testing {

LayerBench::LayerBench(Backend& backend, const LayerSpec& spec, DType dtype, uint64_t seed)
    : backend_(backend),
      layer_{.name = "tested",
             .op = spec.op,
             .attributes = spec.attributes,
             .permissions = spec.permissions},
      call_{.layer = &layer_} {
  for (OperandSpec operand : spec.operands) {
    operand.recipe.seed = seed * 100 + call_.inputs.size();
    call_.inputs.push_back(allocate({operand.dtype.value_or(dtype), operand.shape}));
    backend.device().generate(operand.recipe, call_.inputs.back());
  }
  const Plan plan = plan_of(call_);
  for (const OutputType& output : plan.outputs) {
    call_.outputs.push_back(allocate(output.type));
    layer_.outputs.push_back({.role = output.role});
  }
}

View LayerBench::allocate(const TensorType& type) {
  Memory& memory = backend_.device().memory();
  std::byte* data = buffers_.emplace_back(memory.allocate(byte_count(type))).get();
  memory.fill(data, kMarkerByte, byte_count(type));
  return contiguous_view(data, type);
}

const Launch& LayerBench::run(const Tuning& tuning) {
  return launch_ = backend_.run(call_, tuning);
}

Finding LayerBench::judge(std::optional<Method> method) const {
  return firstdiff::judge(backend_.device(), call_, method.value_or(launch_.method));
}

std::vector<double> LayerBench::read(const View& view) const {
  return read_values(Packed(backend_.device(), view));
}

void LayerBench::write(const View& view, const std::vector<double>& values) const {
  backend_.device().memory().upload(view.data,
                                    read_bytes(*array_from_values(type_of(view), values)));
}

std::string finding_text(const Finding& finding) {
  std::string words =
      text("{} {} at {:.3g}x noise; {} {}", name_of(finding.verdict), finding.precision,
           finding.noise_ratio, join(finding.diagnosis, " "), finding.note);
  if (finding.first_failures.empty()) return words;
  const JudgedElement& first = finding.first_failures.front();
  return words + text(" element {}: {} for {}, allowed {}", first.place.position, first.value,
                      first.reference, first.allowed);
}

}  // namespace firstdiff::testing
