"""Runs a model in ONNX Runtime, one node at a time.

Given a whole float16 graph, ONNX Runtime passes float32 between nodes even with optimisation off,
so that an output would not follow from the recorded inputs.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from firstdiff.base.errors import Error
from firstdiff.ort.arrays import in_model_dtypes, is_low_bit
from firstdiff.ort.graphs import reads_of, taken_branch

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from firstdiff.ort.arrays import Arrays

CPU = "CPUExecutionProvider"
# firstdiff leaves out the later outputs of these when nothing reads them.
_OPTIONAL_OUTPUTS = {"Dropout", "MaxPool"}


def _declaration(name: str, value: Any) -> onnx.ValueInfoProto:
    if not isinstance(value, list):
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, dtype, value.shape)
    dtype = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
    return helper.make_tensor_sequence_value_info(name, dtype, None)


def _low_bit_type(declared: str) -> int | None:
    """The code of a type such as "tensor(bfloat16)", if NumPy has no dtype of its own for it."""
    name = declared[len("tensor(") : -1].upper()
    if not declared.startswith("tensor(") or name not in onnx.TensorProto.DataType.keys():  # noqa: SIM118
        return None
    code = onnx.TensorProto.DataType.Value(name)
    return code if is_low_bit(np.empty(0, helper.tensor_dtype_to_np_dtype(code))) else None


class _NodeRunner:
    def __init__(self, model: onnx.ModelProto, provider: str, folder: Path | None) -> None:
        available = onnxruntime.get_available_providers()
        if provider not in available:
            raise Error(f"this ONNX Runtime has no {provider}; it has: {', '.join(available)}")
        self._model = model
        self._provider = provider
        self._options = onnxruntime.SessionOptions()
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.log_severity_level = 4  # An error becomes an exception in any case.
        if folder is not None:
            self._options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(folder.resolve())
            )
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self._used = {name for node in model.graph.node for name in reads_of(node)}
        self._used.update(output.name for output in model.graph.output)
        self._names = {name for node in model.graph.node for name in node.output}
        self._names.update(self._weights, (value.name for value in model.graph.input))
        self.values: dict[str, Any] = {}

    def run(self, node: onnx.NodeProto) -> Iterator[tuple[str, NDArray[Any]]]:
        """The outputs of the layers that firstdiff makes of the node."""
        if node.op_type == "If":
            name = node.input[0]
            holds = (
                self.values[name]
                if name in self.values
                else numpy_helper.to_array(self._weights[name])
            )
            for inner in taken_branch(node, bool(holds.item()), self._names):
                yield from self.run(inner)
                self._names.update(inner.output)
        elif node.op_type == "Constant" and node.attribute[0].name == "value":
            weight = onnx.TensorProto()
            weight.CopyFrom(node.attribute[0].t)
            weight.name = node.output[0]
            self._weights[weight.name] = weight
        else:
            self.values.update(self._run_alone(node))
            yield from ((name, self.values[name]) for name in node.output if self._kept(node, name))

    def _kept(self, node: onnx.NodeProto, name: str) -> bool:
        value = self.values.get(name)
        if node.op_type == "Constant" or not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return False
        if is_low_bit(value) and not value.dtype.name.startswith(("bfloat16", "float8")):
            return False  # firstdiff has no such dtype.
        if node.op_type == "Dropout" and len(node.input) > 2:
            return True  # In training mode, the mask is a layer.
        return name == node.output[0] or name in self._used or node.op_type not in _OPTIONAL_OUTPUTS

    def _run_alone(self, node: onnx.NodeProto) -> dict[str, Any]:
        reads = sorted(reads_of(node))
        operands = {name: self.values[name] for name in reads if name in self.values}
        weights = [self._weights[n] for n in reads if n in self._weights and n not in operands]
        for name in [name for name, value in operands.items() if is_low_bit(value)]:
            weights.append(numpy_helper.from_array(operands.pop(name), name))
        names = [name for name in node.output if name]
        graph = helper.make_graph(
            [node],
            "node",
            [_declaration(name, value) for name, value in operands.items()],
            [onnx.ValueInfoProto(name=name) for name in names],
            weights,
        )
        alone = helper.make_model(
            graph,
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            ir_version=max(self._model.ir_version, 4),  # Before 4, weights had to be inputs too.
        )
        try:
            return self._results(alone, operands)
        except Error:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            what = f"node '{node.name or names[0]}' ({node.op_type})"
            raise Error(f"ONNX Runtime cannot run {what}: {str(error).strip()}") from None

    def _session(self, model: onnx.ModelProto) -> Any:
        contents = model.SerializeToString()
        session = onnxruntime.InferenceSession(contents, self._options, [self._provider])
        if session.get_providers()[0] != self._provider:
            raise Error(f"{self._provider} did not start, and ONNX Runtime fell back to another")
        session.disable_fallback()
        return session

    def _results(self, model: onnx.ModelProto, operands: dict[str, Any]) -> dict[str, Any]:
        """ONNX Runtime cannot hand low-bit results to NumPy, so they pass through float32."""
        session = self._session(model)
        types = {output.name: _low_bit_type(output.type) for output in session.get_outputs()}
        for output in model.graph.output:
            if types[output.name] is not None:
                wide = f"{output.name} as float32"
                cast = helper.make_node("Cast", [output.name], [wide], to=onnx.TensorProto.FLOAT)
                model.graph.node.append(cast)
                output.name = wide
        if any(types.values()):
            session = self._session(model)
        return {
            name: result if code is None else result.astype(helper.tensor_dtype_to_np_dtype(code))
            for (name, code), result in zip(types.items(), session.run(None, operands))
        }


def record(
    model: onnx.ModelProto, inputs: Arrays, provider: str = CPU, folder: Path | None = None
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The inputs and every tensor that the model computes. `folder` holds its external data."""
    runner = _NodeRunner(model, provider, folder)
    runner.values.update(in_model_dtypes(model.graph, inputs))
    yield from ((name, a) for name, a in runner.values.items() if not a.dtype.hasobject)
    nodes = model.graph.node
    last_reader = {name: index for index, node in enumerate(nodes) for name in reads_of(node)}
    for index, node in enumerate(nodes):
        yield from runner.run(node)
        for name in reads_of(node).union(node.output):
            if last_reader.get(name, index) == index:
                runner.values.pop(name, None)
