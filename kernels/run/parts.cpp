#include "kernels/run/parts.h"

#include <algorithm>

#include "formats/core/kernel_name.h"
#include "kernels/run/evaluate.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff {
namespace {

/// The whole call's number for each of the part's inputs, and then for its output.
std::vector<int64_t> operand_numbers(const Part& part, const Call& whole, int64_t output) {
  std::vector<int64_t> numbers = part.operands;
  numbers.push_back(std::ssize(whole.inputs) + output);
  return numbers;
}

void add_if_new(std::string& list, const std::string& item, const std::string& separator) {
  if (item.empty() || list == item || list.ends_with(separator + item)) return;
  list += list.empty() ? item : separator + item;
}

}  // namespace

std::optional<Launch> run_parts(Memory& memory, const Call& call,
                                const std::function<Launch(const Call&)>& run) {
  if (plan_of(call).parts.empty()) return std::nullopt;
  std::vector<Buffer> copies;
  const Plan plan = plan_of(with_inputs_preserved(memory, call, copies));
  Launch all;
  std::optional<Method> method;
  for (size_t i = 0; i < plan.parts.size(); ++i) {
    const Launch launch = run(plan.parts[i].call(call.outputs.at(i)));
    add_if_new(all.library, launch.library, "+");
    add_if_new(all.algorithm, launch.algorithm, "+");
    add_kernel_names(all.kernels, launch.kernels);
    for (const auto& [name, value] : launch.settings) {
      add_if_new(all.settings[name], value, name == "substituted" ? ", " : "+");
    }
    if (!is_convolution(plan.parts[i].layer.op)) continue;
    method = method.value_or(launch.method) == launch.method ? launch.method : Method::kUnknown;
  }
  all.method = method.value_or(Method::kDirect);
  return all;
}

Finding finding_in_whole(Finding finding, const Part& part, const Call& whole, int64_t output) {
  for (JudgedElement& element : finding.first_failures) element.place.output = output;
  if (finding.worst) finding.worst->place.output = output;
  if (finding.first_nonfinite) finding.first_nonfinite->output = output;
  const std::vector<int64_t> numbers = operand_numbers(part, whole, output);
  for (OperandExcerpt& excerpt : finding.evidence) excerpt.operand = numbers.at(excerpt.operand);
  return finding;
}

std::vector<OperandExcerpt> evidence_in_part(const std::vector<OperandExcerpt>& evidence,
                                             const Part& part, const Call& whole, int64_t output) {
  const std::vector<int64_t> numbers = operand_numbers(part, whole, output);
  std::vector<OperandExcerpt> kept;
  for (const OperandExcerpt& excerpt : evidence) {
    const auto found = std::ranges::find(numbers, excerpt.operand);
    if (found != numbers.end()) kept.emplace_back(excerpt).operand = found - numbers.begin();
  }
  return kept;
}

}  // namespace firstdiff
