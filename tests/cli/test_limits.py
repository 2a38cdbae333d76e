"""Small files that ask for too much. Under ASan they would take several seconds each."""

import os
import resource

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.slow


def refusal(firstdiff, name, contents):
    def limit_memory():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Each thread has its buffers.
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    (firstdiff.folder / name).write_bytes(contents)
    return firstdiff.run("capture", name, "-o", "b.h5", status=2, preexec_fn=limit_memory)


def onnx_bytes(nodes, inputs=(), constants=None):
    weights = [numpy_helper.from_array(np.array(v), name) for name, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", list(inputs), [], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]).SerializeToString()


def test_json_with_too_many_values(firstdiff):
    model = b'{"layers": [' + b"0," * 8_000_000 + b"0]}"
    assert "holds more than 8000000 values" in refusal(firstdiff, "m.json", model)


def test_a_long_key_is_not_copied_for_each_value_below_it(firstdiff):
    model = b'{"inputs": {"' + b"x" * 100_000 + b'": [' + b"0," * 100_000 + b"0]}}"
    assert 'needs the key "layers"' in refusal(firstdiff, "m.json", model)


def test_too_many_nodes(firstdiff):
    # Protobuf merges a second graph field into the first. This one is 2**21 bytes of empty nodes.
    model = onnx_bytes([]) + b"\x3a\x80\x80\x80\x01" + b"\x0a\x00" * 2**20
    assert "has 1048576 layers; the limit is 1000000" in refusal(firstdiff, "m.onnx", model)


def test_too_much_to_compute_at_import(firstdiff):
    nodes = [helper.make_node("Range", ["a", "b", "c"], [f"y{i}"]) for i in range(1000)]
    model = onnx_bytes(nodes, constants={"a": 0, "b": 2**22, "c": 1})
    assert "would be computed at import; the limit is" in refusal(firstdiff, "m.onnx", model)


def test_attention_masks_take_no_memory_at_import(firstdiff):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, 16384, 1])
    nodes = [
        helper.make_node("Attention", ["x"] * 3, [f"y{i}"], left_window_size=1) for i in range(100)
    ]
    model = onnx_bytes([*nodes, helper.make_node("Relu", ["absent"], ["z"])], [x])
    assert "reads 'absent'" in refusal(firstdiff, "m.onnx", model)
