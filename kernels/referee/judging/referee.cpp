#include "kernels/referee/judging/referee.h"

#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/host_mirror.h"
#include "kernels/referee/evidence/recomputer.h"
#include "kernels/referee/judging/explanation_search.h"
#include "kernels/referee/judging/flush_to_zero.h"
#include "kernels/run/parts.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// If a scan is not confirmed, a slower one repeats it: after the GPU the CPU's tiles, and after
/// those the op's plain definition.
Finding judge_as_it_is(Device& device, const Plan& plan, Call call, int output, Method method,
                       RowResults* rows) {
  try {
    return explain_output({device, plan, call, output, method}, true, rows);
  } catch (const UnconfirmedScan&) {
    if (device.memory().is_host())
      return explain_output({device, plan, call, output, method}, false, rows);
  }
  HostMirror mirror(device);
  for (auto* views : {&call.inputs, &call.outputs}) {
    for (View& view : *views) view = mirror.fetch(view);
  }
  Finding finding = judge_as_it_is(cpu_device(), plan, call, output, method, rows);
  finding.note =
      "judged on the CPU, which did not confirm the GPU's referee: the GPU may be faulty";
  return finding;
}

Finding judge_output(Device& device, const Plan& plan, const Call& call, int output, Method method,
                     RowResults* rows) {
  Finding finding = judge_as_it_is(device, plan, call, output, method, rows);
  if (!call.layer->permissions.flush_denormal || !is_failure(finding.verdict)) return finding;
  HostMirror mirror(device);
  const Call unflushed = with_flush_to_zero_undone(mirror, call, output, method);
  finding = judge_as_it_is(cpu_device(), plan, unflushed, output, method, rows);
  if (finding.verdict == Verdict::kRounding) finding.note = "it took subnormal numbers for zero";
  return finding;
}

Finding judge_part(Device& device, const Part& part, const Call& whole, int output, Method method,
                   RowResults* rows) {
  const Call call = part.call(whole.outputs.at(output));
  // A known method applies only to the layer's convolutions.
  if (method != Method::kUnknown && !is_convolution(part.layer.op)) method = Method::kDirect;
  return finding_in_whole(judge_output(device, plan_of(call), call, 0, method, rows), part, whole,
                          output);
}

JudgedElement recompute(const Call& call, Place place,
                        const std::vector<OperandExcerpt>& evidence) {
  const Plan plan = plan_of(call);
  if (plan.parts.empty()) {
    return Recomputer(evidence, plan, call).at(place, evidence_arithmetic(call, place)).element;
  }
  const Part& part = plan.parts.at(place.output);
  JudgedElement element = recompute(part.call(call.outputs.at(place.output)), {0, place.position},
                                    evidence_in_part(evidence, part, call, place.output));
  element.place = place;
  return element;
}

}  // namespace

void merge_into(Finding& layer, Finding output) {
  output.elements += layer.elements;
  output.noise_ratio = std::max(output.noise_ratio, layer.noise_ratio);
  if (layer.first_nonfinite) output.first_nonfinite = layer.first_nonfinite;
  if (output.verdict > layer.verdict) {
    layer = std::move(output);
    return;
  }
  if (layer.verdict == Verdict::kRounding) {
    if (layer.note.empty()) layer.note = output.note;
    if (layer.precision.empty()) layer.precision = output.precision;
  }
  layer.elements = output.elements;
  layer.noise_ratio = output.noise_ratio;
  layer.first_nonfinite = output.first_nonfinite;
}

Finding judge(Device& device, const Call& whole, Method method, std::vector<RowResults>* rows) {
  const Call call = own_operands(whole);
  const Layer& layer = *call.layer;
  if (is_reused(layer))
    return {.note = text("{} is random, so its outputs are reused and not judged", layer.call)};
  if (!is_known_op(layer.op)) {
    return {.note = text("there is no referee for {}", layer.call.empty() ? layer.op : layer.call)};
  }
  const Plan plan = plan_of(call);
  Finding finding{.verdict = Verdict::kIdentical};
  if (rows != nullptr) rows->assign(call.outputs.size(), {});
  for (int output = 0; output < std::ssize(call.outputs); ++output) {
    if (output < std::ssize(layer.outputs) && layer.outputs[output].role == Role::kUndefined)
      continue;
    RowResults* own = rows == nullptr ? nullptr : &(*rows)[output];
    merge_into(finding, plan.parts.empty()
                            ? judge_output(device, plan, call, output, method, own)
                            : judge_part(device, plan.parts.at(output), call, output, method, own));
  }
  if (finding.verdict == Verdict::kIdentical) return {.note = "all its outputs are undefined"};
  return finding;
}

std::optional<JudgedElement> recompute_from_evidence(const Call& call, const Finding& finding) {
  if (finding.evidence.empty() || finding.first_failures.empty() || !is_known_op(call.layer->op)) {
    return std::nullopt;
  }
  try {
    return recompute(own_operands(call), finding.first_failures.front().place, finding.evidence);
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace firstdiff
