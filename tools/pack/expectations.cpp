#include "tools/pack/expectations.h"

#include <algorithm>
#include <map>

#include "capture/run/host_values.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/evidence/recomputer.h"
#include "kernels/referee/explanations/table.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

constexpr int64_t kMostEffort = 20'000'000;  ///< The limit for one output under one arithmetic.

/// The output holds NaN, so an element that passes anyway has no single right value.
std::vector<JudgedElement> probe_output(const Call& call, int output,
                                        std::vector<int64_t> positions) {
  const Plan plan = plan_of(call);
  Recomputer probe(cpu_device().memory(), plan, call);
  std::vector<JudgedElement> elements;
  for (const Arithmetic& arithmetic :
       permitted_arithmetics({cpu_device(), plan, call, output, Method::kUnknown})) {
    const bool first = elements.empty();
    for (size_t i = 0; i < positions.size(); ++i) {
      auto [element, right, emulated, doubtful] = probe.at({output, positions[i]}, arithmetic);
      if (right || is_nan(element.allowed)) element.allowed = kInfinity;
      if (first) elements.push_back(element);
      elements[i].allowed = std::max(elements[i].allowed, element.allowed);
      if (first && probe.effort() > kMostEffort) positions.resize(i + 1);
    }
  }
  return elements;
}

/// The order covers the whole output early, in case the list is cut short.
std::vector<int64_t> spread_positions(int64_t count) {
  std::vector<int64_t> positions;
  for (int64_t n = 0; n < kSampleSize; ++n) {
    const int64_t i = n * 633 % kSampleSize;
    if (i < count) positions.push_back(count <= kSampleSize ? i : sample_position(i, count));
  }
  return positions;
}

void add_spread_elements(const Model& model, const std::vector<JudgedElement>& failures,
                         std::map<Place, JudgedElement>& elements) {
  Transfer transfer(cpu_device());
  GraphMemory memory(model.graph, cpu_device(), model_sources(model, transfer));
  Call call = own_operands(memory.prepare(0));
  const Plan plan = plan_of(call);
  for (int output = 0; output < std::ssize(call.outputs); ++output) {
    const TensorType type = type_of(call.outputs[output]);
    if (call.layer->outputs[output].role != Role::kValue || !is_float(type.dtype)) continue;
    double nan = kNaN;  // Stands in for the output, which may overlap an input.
    cpu_device().generate({.a = kNaN}, contiguous_view(&nan, {type.dtype, {}}));
    Call probed = call;
    probed.outputs[output] = make_view(&nan, type, Shape(type.shape.size()));
    if (!plan.parts.empty()) probed = plan.parts[output].call(probed.outputs[output]);
    std::vector<int64_t> positions = spread_positions(element_count(type.shape));
    for (const JudgedElement& failure : failures) {
      if (failure.place.output == output)
        positions.insert(positions.begin(), failure.place.position);
    }
    for (JudgedElement element : probe_output(probed, plan.parts.empty() ? output : 0, positions)) {
      element.place.output = output;
      elements[element.place] = element;
    }
  }
}

}  // namespace

std::vector<JudgedElement> expectations(const Model& model, const Finding& fault) {
  std::vector<JudgedElement> failures = fault.first_failures;
  if (fault.worst) failures.push_back(*fault.worst);
  std::map<Place, JudgedElement> elements;
  if (is_known_op(model.graph.layers.at(0).op)) add_spread_elements(model, failures, elements);
  for (JudgedElement failure : failures) {
    const double widest = elements.try_emplace(failure.place, failure).first->second.allowed;
    const double error = magnitude(failure.value - failure.reference);
    if (is_finite(widest))
      failure.allowed =
          std::max(failure.allowed, is_finite(error) ? std::min(widest, error / 2) : widest);
    elements[failure.place] = failure;
  }
  std::vector<JudgedElement> checkable;
  for (const auto& [place, element] : elements) {
    if (is_finite(element.reference) && is_finite(element.allowed)) checkable.push_back(element);
  }
  return checkable;
}

}  // namespace firstdiff
