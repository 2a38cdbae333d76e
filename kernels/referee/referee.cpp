#include "kernels/referee/referee.h"

#include "kernels/catalog.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/host_mirror.h"
#include "kernels/referee/probe.h"
#include "kernels/referee/trial.h"

namespace firstdiff {
namespace {

/// If a fast referee is contradicted, a slower one takes over: the CPU's tiles for the GPU, and the
/// plain definition for those.
Finding judge_output(Device& device, const Plan& plan, Call call, int output, Method method) {
  try {
    return try_output(device, plan, call, output, method, true);
  } catch (const Unconfirmed&) {
    if (device.memory().is_host()) return try_output(device, plan, call, output, method, false);
  }
  HostMirror mirror(device.memory());
  for (auto* views : {&call.inputs, &call.outputs}) {
    for (View& view : *views) view = mirror.fetch(view);
  }
  Finding finding = judge_output(cpu_device(), plan, call, output, method);
  finding.note =
      "judged on the CPU, which did not confirm the GPU's referee: the GPU may be faulty";
  return finding;
}

/// The gravest output speaks for the layer.
void merge_into(Finding& layer, Finding output) {
  output.elements += layer.elements;
  output.noise_ratio = std::max(output.noise_ratio, layer.noise_ratio);
  if (layer.first_nonfinite) output.first_nonfinite = layer.first_nonfinite;
  if (output.verdict > layer.verdict) {
    layer = std::move(output);
    return;
  }
  layer.elements = output.elements;
  layer.noise_ratio = output.noise_ratio;
  layer.first_nonfinite = output.first_nonfinite;
}

}  // namespace

Finding judge(Device& device, const Call& call, Method method) {
  const Layer& layer = *call.layer;
  if (!is_known_op(layer.op)) {
    return {.note = text("there is no referee for {}", layer.call.empty() ? layer.op : layer.call)};
  }
  const Plan plan = plan_of(call);
  Finding finding{.verdict = Verdict::kIdentical};
  for (int output = 0; output < std::ssize(call.outputs); ++output) {
    if (output < std::ssize(layer.outputs) && layer.outputs[output].role == Role::kUndefined)
      continue;
    merge_into(finding, judge_output(device, plan, call, output, method));
  }
  if (finding.verdict == Verdict::kIdentical) return {.note = "all its outputs are undefined"};
  return finding;
}

std::optional<JudgedElement> recompute_from_evidence(const Call& call, const Finding& finding) {
  if (finding.evidence.empty() || finding.first_failures.empty() || !is_known_op(call.layer->op)) {
    return std::nullopt;
  }
  const Plan plan = plan_of(call);
  const Place place = finding.first_failures.front().place;
  try {
    return Probe(finding.evidence, plan, call).at(place, evidence_arithmetic(call, place)).element;
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace firstdiff
