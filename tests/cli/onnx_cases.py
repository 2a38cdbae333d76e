"""Many lone nodes in one model, since starting the program costs more than any of them."""

import json
import subprocess

import numpy as np
from model_tools import PROGRAM
from onnx import TensorProto, helper
from onnx_tools import make_model, record, save, weight

RIGHT = ("rounding", True)
WRONG = ("wrong", True)
NOT_JUDGED = ("incomplete", False)


def judged_layers(model, folder, tensors=None, *options):
    """Each layer's entry in the report: of a recording, or without one of firstdiff's own run."""
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    command = [PROGRAM, "capture", folder / "model.onnx", "-o", folder / "bundle.h5", "--force"]
    if tensors is not None:
        save(folder / "recorded.npz", tensors)
        command += ["--recorded", folder / "recorded.npz"]
    command += ["--device", "cpu", "--keep", "full", "--json", "-", *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 1, 125), result.stderr
    return {layer["layer"]: layer for layer in json.loads(result.stdout)["layers"]}


def verdicts(layers):
    return {name: (layer["verdict"], layer["judged"]) for name, layer in layers.items()}


class Cases:
    """A node's operands are weights, and its outputs are called NAME, NAME.1 and so on."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes = []
        self.weights = []

    def add(self, name, operator, *operands, outputs=(True,), **attributes):
        names = ["" if each is None else f"{name}:{i}" for i, each in enumerate(operands)]
        for own, operand in zip(names, operands, strict=True):
            if isinstance(operand, TensorProto):
                self.weights.append(TensorProto())
                self.weights[-1].CopyFrom(operand)
                self.weights[-1].name = own
            elif own:
                self.weights.append(weight(own, operand))
        results = [(f"{name}.{i}" if i else name) if has else "" for i, has in enumerate(outputs)]
        domain, _, operator = operator.rpartition("::")
        self.nodes.append(
            helper.make_node(operator, names, results, name, domain=domain, **attributes)
        )

    def model(self):
        outputs = [name for node in self.nodes for name in node.output if name]
        model = make_model(self.nodes, {}, self.weights, self.opset, outputs)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def record(self):
        return {name: np.array(array) for name, array in record(self.model(), {}).items()}

    def verdicts(self, folder, tensors=None):
        return verdicts(judged_layers(self.model(), folder, tensors))

    def all(self, verdict):
        return {node.name: verdict for node in self.nodes}
