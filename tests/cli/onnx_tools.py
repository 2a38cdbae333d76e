"""Small ONNX models, and their runs in firstdiff and in ONNX Runtime."""

import numpy as np
import onnx
from model_tools import capture, extract, input_options
from onnx import TensorProto, helper, numpy_helper

from firstdiff.ort import arrays, node_runs

FLOAT = TensorProto.FLOAT


def make_model(nodes, inputs, weights=(), opset=18, outputs=("y",)):
    """`inputs` maps names to shapes of float32, or to (dtype, shape)."""
    declared = [
        helper.make_tensor_value_info(name, *(kind if isinstance(kind, tuple) else (FLOAT, kind)))
        for name, kind in inputs.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "test", declared, results, list(weights))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def weight(name, values, dtype=None):
    return numpy_helper.from_array(np.array(values, dtype), name)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def record(model, inputs, **options):
    """The inputs, and every tensor that ONNX Runtime computes from them."""
    return dict(node_runs.record(model, inputs, **options))


def save(path, tensors):
    arrays.save(path, tensors.items())


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.model = folder / "model.onnx"
        self.bundle = folder / "bundle.h5"

    def capture(self, model, *options, status=0, **inputs):
        self.model.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        given = input_options(self.folder, inputs)
        return capture(self.model, self.bundle, *options, *given, status=status)

    def capture_recorded(self, model, tensors, *options):
        save(self.folder / "recorded.npz", tensors)
        return self.capture(model, "--recorded", self.folder / "recorded.npz", *options)

    def refusal(self, model, *options, **inputs):
        self.bundle.unlink(missing_ok=True)
        message = self.capture(model, *options, status=2, **inputs)
        assert not self.bundle.exists()
        return message

    def __getitem__(self, tensor):
        return extract(self.bundle, tensor)
