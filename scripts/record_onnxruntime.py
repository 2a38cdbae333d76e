#!/usr/bin/env python3
"""Runs an ONNX model in ONNX Runtime and saves every node's output, by tensor name.

    record_onnxruntime.py model.onnx --input x=x.npy -o recorded.npz
    firstdiff capture model.onnx --input x=x.npy --recorded recorded.npz -o ort.h5

Needs numpy, onnx and onnxruntime.
"""

from __future__ import annotations

import argparse
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Arrays = Mapping[str, NDArray[Any]]

# firstdiff leaves out the later outputs of these when nothing reads them.
OPTIONAL_OUTPUTS = {"Dropout", "MaxPool"}


def computed_tensors(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> list[str]:
    """The outputs of the nodes that firstdiff makes layers of."""
    used = {name for node in nodes for name in node.input} | {o.name for o in graph.output}
    return [
        name
        for node in nodes
        if node.op_type != "Constant"
        for position, name in enumerate(node.output)
        if name and (position == 0 or name in used or node.op_type not in OPTIONAL_OUTPUTS)
    ]


def in_model_dtypes(graph: onnx.GraphProto, inputs: Arrays) -> Arrays:
    """Converts the inputs as firstdiff's --input does, so that both see the same values."""
    declared = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    weights = {tensor.name for tensor in graph.initializer}
    if unknown := sorted(inputs.keys() - declared.keys()):
        known = ", ".join(name for name in declared if name not in weights)
        raise ValueError(f"the model has no input '{unknown[0]}'; expected one of: {known}")
    if missing := sorted(declared.keys() - weights - inputs.keys()):
        raise ValueError("add " + " ".join(f"--input {name}=FILE.npy" for name in missing))
    converted = {}
    for name, array in inputs.items():
        cast = array.astype(helper.tensor_dtype_to_np_dtype(declared[name]), order="C")
        if not array.dtype.kind == cast.dtype.kind == "f" and not np.array_equal(array, cast):
            raise ValueError(f"'{name}' must be {cast.dtype}, which would change its values")
        converted[name] = cast
    return converted


def lone_node_model(
    model: onnx.ModelProto,
    node: onnx.NodeProto,
    operands: Arrays,
    weights: list[onnx.TensorProto],
) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in operands.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    return helper.make_model(
        helper.make_graph([node], "node", inputs, outputs, weights),
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 4),  # Before 4, weights had to be inputs too.
    )


def taken_branch(node: onnx.NodeProto, condition: bool) -> list[onnx.NodeProto]:
    """What firstdiff puts in place of an If."""
    branch = helper.get_node_attr_value(node, "then_branch" if condition else "else_branch")
    weights = [helper.make_node("Constant", [], [t.name], value=t) for t in branch.initializer]
    copies = [
        helper.make_node("Identity", [inner.name], [outer])
        for inner, outer in zip(branch.output, node.output, strict=True)
        if outer
    ]
    return [*weights, *branch.node, *copies]


def open_session(model: onnx.ModelProto, provider: str, folder: Path | None) -> Any:
    if provider not in onnxruntime.get_available_providers():
        available = ", ".join(onnxruntime.get_available_providers())
        raise ValueError(f"this ONNX Runtime has no {provider}; it has: {available}")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folder is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder.resolve())
        )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider])
    if session.get_providers()[0] != provider:
        raise ValueError(f"{provider} did not start, and ONNX Runtime would fall back to another")
    session.disable_fallback()
    return session


def record(
    model: onnx.ModelProto,
    inputs: Arrays,
    provider: str = "CPUExecutionProvider",
    folder: Path | None = None,
) -> dict[str, NDArray[Any]]:
    """Every tensor that the model computes. `folder` holds external data that is not loaded.

    Each node runs alone, on the recorded values. Given a whole float16 graph, ONNX Runtime passes
    float32 between nodes even with optimisation off, so that an output would not follow from the
    recorded inputs and would be judged wrong.
    """
    values = dict(in_model_dtypes(model.graph, inputs))
    initializers = {t.name: t for t in model.graph.initializer if t.name not in values}
    pending = list(reversed(model.graph.node))
    done = []
    while pending:
        node = pending.pop()
        if node.op_type == "If":
            name = node.input[0]
            condition = (
                values[name] if name in values else numpy_helper.to_array(initializers[name])
            )
            pending += reversed(taken_branch(node, bool(condition.item())))
            continue
        done.append(node)
        operands = {name: values[name] for name in node.input if name in values}
        weights = [initializers[name] for name in sorted(initializers.keys() & node.input)]
        session = open_session(lone_node_model(model, node, operands, weights), provider, folder)
        names = [name for name in node.output if name]
        values.update(zip(names, session.run(names, operands), strict=True))
    return {name: values[name] for name in computed_tensors(model.graph, done)}


def save(path: Path, arrays: Arrays) -> None:
    """numpy.savez, without its trouble with a tensor called 'file'."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)


def named_file(typed: str) -> tuple[str, Path]:
    name, equals, file = typed.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{typed}' is not NAME=FILE.npy")
    return name, Path(file)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--input", type=named_file, action="append", default=[], metavar="NAME=FILE.npy"
    )
    parser.add_argument("--provider", default="CPUExecutionProvider")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz")
    arguments = parser.parse_args()
    try:
        model = onnx.load(arguments.model, load_external_data=False)
        inputs = {name: np.load(file) for name, file in arguments.input}
        arrays = record(model, inputs, arguments.provider, arguments.model.parent)
        save(arguments.output, arrays)
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{arguments.output}: {len(arrays)} tensors from ONNX Runtime {onnxruntime.__version__}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
