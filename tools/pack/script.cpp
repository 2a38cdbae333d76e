#include "tools/pack/script.h"

#include <algorithm>
#include <set>

#include "base/enum_names.h"
#include "capture/live/dataflow.h"
#include "capture/run/host_values.h"
#include "compare/report/sanitized.h"
#include "kernels/core/backend.h"
#include "kernels/core/device_copy.h"
#include "kernels/shapes/catalog.h"
#include "tools/pack/expectations.h"
#include "tools/pack/python_text.h"
#include "tools/pack/torch_call.h"

namespace firstdiff {
namespace {

constexpr const char* kScriptTemplate =
    R"py("""Runs one layer, and holds elements of its result against float64. It needs PyTorch and NumPy.

    python repro.py [DEVICE]

It exits with 1 if an element is wrong or the reported NaN is there, and with 2 on an error.
"""

import os
import sys

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import numpy as np
import torch
import torch.nn.functional as F

LAYER = @LAYER@
OUTPUTS = {@OUTPUTS@}
NONFINITE = [@NONFINITE@]  # The result and position of the NaN or infinity that was reported.
DEVICE = sys.argv[1] if len(sys.argv) > 1 else @DEVICE@
@SETTINGS@


def load(file):
    folder = os.path.dirname(os.path.abspath(__file__))
    return torch.from_numpy(np.load(os.path.join(folder, "data", file)))


def operand(file, dtype, shape, strides, offset, device=DEVICE):
    """With the recorded strides and alignment."""
    count = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
    memory = torch.zeros(count, dtype=dtype, device=device)
    if file:
        values = load(file)
        memory.as_strided(values.shape, strides, offset).copy_(values)
    return memory.as_strided(shape, strides, offset).data


def flat(value):
    return [t for item in value for t in flat(item)] if isinstance(value, (list, tuple)) else [value]


def run():
@OPERANDS@
    results = @CALL@
    results = [] if results is None else flat(results)@WRITTEN@
    return results


def on_host(result):
    result = result.detach().cpu()
    result = torch.view_as_real(result.clone()) if result.is_complex() else result
    return result.view(torch.uint8) if "float4" in str(result.dtype) else result


def index_of(position, result):
    return [int(n) for n in np.unravel_index(int(position), result.shape)]


print("PyTorch", torch.__version__, "on", DEVICE, "with cuDNN", torch.backends.cudnn.version(), flush=True)
expected = load("expected.npy")  # Columns: result, position, float64 value, allowed error.
for _ in range(@RUNS@):
    results = run()
    if DEVICE.startswith("cuda"):
        torch.cuda.synchronize()
    for number, name in OUTPUTS.items():
        result = on_host(results[number])
        _, positions, right, allowed = expected[expected[:, 0] == number].t()
        values = result.reshape(-1)[positions.long()].double()
        wrong = (~((values - right).abs() <= allowed)).nonzero().flatten().tolist()
        if wrong:
            i = wrong[0]
            index = index_of(positions[i], result) or "It"
            print(f"WRONG: {LAYER}: {len(wrong)} of {len(values)} checked elements of {name}.")
            print(f"{index} is {values[i]:.6g}; float64 gives {right[i]:.6g} +- {allowed[i]:.2g}.")
            sys.exit(1)
for number, position in NONFINITE:
    result = on_host(results[number])
    value = result.reshape(-1)[position].double()
    if not value.isfinite():
        print(f"NOT FINITE: {LAYER} gives {value} at {index_of(position, result)}, as reported.")
        print("@CAUSE@")
        sys.exit(1)
    print(f"The reported element is finite here: {value:.6g}.")
if len(expected):
    print(f"{LAYER} ran, and every checked element is right ({len(expected)} of them).")
else:
    print(f"{LAYER} ran without a crash or an error. No element was checked against float64.")
)py";

/// How often the script runs a layer whose fault comes and goes.
constexpr int kUnstableRuns = 20;

/// Replaces each @NAME@ of the template. What is put in is not searched again.
std::string filled(std::string_view pattern, const std::map<std::string, std::string>& parts) {
  std::string result;
  for (bool is_name = false; !pattern.empty(); is_name = !is_name) {
    const std::string piece(pattern.substr(0, pattern.find('@')));
    result += is_name ? parts.at(piece) : piece;
    pattern.remove_prefix(std::min(piece.size() + 1, pattern.size()));
  }
  return result;
}

std::string shown_name(const std::string& name) { return python_string(sanitized_name(name)); }

std::vector<std::string> permission_settings(const Graph& graph, const Layer& layer) {
  std::vector<std::string> statements{
      text("torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = {}",
           python_bool(layer.permissions.tf32))};
  const TensorId first = layer.inputs.empty() ? kNoTensor : layer.inputs[0];
  const DType dtype = first == kNoTensor ? DType::kFloat32 : graph.tensor(first).type.dtype;
  if (!layer.permissions.reduced_reduction && is_half(dtype)) {
    statements.push_back(
        text("torch.backends.cuda.matmul.allow_{}_reduced_precision_reduction = False",
             dtype == DType::kFloat16 ? "fp16" : "bf16"));
  }
  return statements;
}

/// The statements that make the operands. Their values go to `script`.
std::string operand_lines(const Model& model, const TorchCall& call, Script& script) {
  std::vector<std::string> lines;
  for (const TorchOperand& operand : call.operands) {
    Tensor view = operand.blank;
    std::string file = "None";
    if (operand.tensor != kNoTensor) {
      view = model.graph.tensor(operand.tensor);
      const int64_t size = size_of(view.type.dtype);
      view.offset = (model.graph.storage(view.storage).misalignment / size + view.offset) %
                    (kAlignment / size);
      const std::string name = text("{}_{}.npy", lines.size(), operand.variable);
      const TensorType type = live::without_repeats(view).type;
      script.data["data/" + name] = lazy_array(type, [model, id = operand.tensor, type] {
        return window_of(first_layer_input(model, id), Shape(type.shape.size()), type.shape);
      });
      file = python_string(name);
    }
    const bool is_packed = view.type.dtype == DType::kFloat4Pair;  // PyTorch cannot convert it.
    lines.push_back(text("    {} = operand({}, torch.{}, {}, {}, {}{})", operand.variable, file,
                         name_of(is_packed ? DType::kUInt8 : view.type.dtype),
                         index_text(view.type.shape), index_text(view.strides), view.offset,
                         operand.on_host ? ", \"cpu\"" : ""));
    if (is_packed)
      lines.push_back(
          text("    {} = {}.view(torch.float4_e2m1fn_x2)", operand.variable, operand.variable));
    for (const std::string& function : operand.views)
      lines.push_back(text("    {} = {}({})", operand.variable, function, operand.variable));
  }
  return join(lines, "\n");
}

}  // namespace

Script write_script(const Model& model, const ScriptFinding& finding) {
  const Finding& fault = finding.fault;
  const Graph& graph = model.graph;
  const Layer& layer = graph.layers.at(0);
  if (layer.op == kDeviceCopy) fail<Unsupported>("a script runs on one device");
  const TorchCall call = layer.framework ? recorded_call(layer) : equivalent_call(graph, layer);
  std::vector<double> rows;
  std::set<std::string> outputs;
  bool shows_failure = false;
  for (const JudgedElement& element : expectations(model, fault)) {
    const int64_t result = call.results.at(element.place.output);
    if (result < 0) continue;
    rows.insert(rows.end(),
                {static_cast<double>(result), static_cast<double>(element.place.position),
                 element.reference, element.allowed});
    outputs.insert(text("{}: {}", result,
                        shown_name(graph.tensor(layer.outputs[element.place.output].tensor).name)));
    for (const JudgedElement& failure : fault.first_failures)
      shows_failure |= failure.place == element.place;
  }
  std::string nonfinite;
  if (const auto& place = finding.nonfinite; place && call.results.at(place->output) >= 0)
    nonfinite = text("({}, {})", call.results[place->output], place->position);
  if (fault.verdict != Verdict::kCrashed && !finding.has_raised &&
      (is_failure(fault.verdict) ? !shows_failure : rows.empty() && nonfinite.empty()))
    fail<Unsupported>("it would have no element to check");

  Script script;
  script.data["data/expected.npy"] =
      array_from_values({DType::kFloat64, {std::ssize(rows) / 4, 4}}, rows);
  std::vector<std::string> settings = permission_settings(graph, layer);
  settings.insert(settings.end(), call.settings.begin(), call.settings.end());
  std::string written = call.written.empty()
                            ? ""
                            : text(
                                  "\n    results += [t for t in flat([{}]) if t is None or "
                                  "all(t is not r for r in results)]",
                                  join(call.written, ", "));
  for (const std::string& statement : call.afterwards) written += "\n    " + statement;
  if (!call.definitions.empty()) settings.push_back("\n" + call.definitions);
  script.source =
      filled(kScriptTemplate,
             {{"LAYER", shown_name(layer.name)},
              {"OUTPUTS", join(std::vector(outputs.begin(), outputs.end()), ", ")},
              {"NONFINITE", nonfinite},
              {"CAUSE", fault.verdict == Verdict::kRounding
                            ? "The kernel is right: this follows from its operands."
                            : "It is not known whether the kernel or its operands are the cause."},
              {"DEVICE",
               finding.on_gpu ? R"("cuda" if torch.cuda.is_available() else "cpu")" : R"("cpu")"},
              {"SETTINGS", join(settings, "\n")},
              {"OPERANDS", operand_lines(model, call, script)},
              {"CALL", call.expression},
              {"WRITTEN", written},
              {"RUNS", text("{}", fault.verdict == Verdict::kUnstable ? kUnstableRuns : 1)}});
  return script;
}

}  // namespace firstdiff
