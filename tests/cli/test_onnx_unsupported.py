"""Nodes that firstdiff cannot translate: the rest is run and judged, and nothing passes unseen."""

import numpy as np
import onnx
import pytest
from model_tools import report
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_tools import Workspace, make_model, normal, record, weight

INCOMPLETE = 125
X = normal(2, 3, 3)
MODEL = make_model(
    [
        make_node("Tanh", ["x"], ["before"], "before"),
        make_node("Det", ["before"], ["unknown"], "unknown"),
        make_node("Exp", ["unknown"], ["y"], "after"),
        make_node("Neg", ["x"], ["z"], "beside"),
    ],
    {"x": list(X.shape)},
    outputs=["y", "z"],
)


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def judged(found):
    return [layer["layer"] for layer in found["layers"] if layer["judged"]]


def test_what_does_not_depend_on_an_unknown_operator_is_judged(work):
    assert "Det (1)" in work.capture(MODEL, x=X)
    np.testing.assert_array_equal(work["z"], -X)
    for command in (["check"], ["compare"], ["compare", work.bundle]):
        found = report(*command, work.bundle, status=INCOMPLETE)
        assert judged(found) == ["before", "beside"]
        assert [layer["verdict"] for layer in found["layers"][1:3]] == ["incomplete"] * 2


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_a_recording_lets_the_nodes_after_it_be_judged(work, keep):
    work.capture_recorded(MODEL, record(MODEL, {"x": X}), "--keep", keep)
    assert judged(report("compare", work.bundle, status=INCOMPLETE)) == [
        "before",
        "after",
        "beside",
    ]


def test_a_fault_after_an_unknown_operator_is_found(work):
    tensors = record(MODEL, {"x": X})
    tensors["y"][1] *= 1.001
    work.capture_recorded(MODEL, tensors)
    assert report("compare", work.bundle, status=1)["first_divergence"]["layer"] == "after"


def test_two_recordings_of_an_unknown_operator_may_differ_without_a_verdict(work):
    model = make_model([make_node("Noise", ["x"], ["y"], domain="com.example")], {"x": [2]})
    work.capture_recorded(model, {"x": X[0, 0, :2], "y": np.array([1, 2], "f4")})
    first = work.bundle.rename(work.folder / "first.h5")
    work.capture_recorded(model, {"x": X[0, 0, :2], "y": np.array([-5, 0], "f4")})
    assert report("compare", first, work.bundle, status=INCOMPLETE)["verdict"] == "incomplete"


def test_loops_and_sequences_are_recorded_as_whole_nodes(work):
    body = helper.make_graph(
        [make_node("Identity", ["go"], ["on"]), make_node("Add", ["sum", "t"], ["next"])],
        "body",
        [
            helper.make_tensor_value_info("i", TensorProto.INT64, []),
            helper.make_tensor_value_info("go", TensorProto.BOOL, []),
            helper.make_tensor_value_info("sum", TensorProto.FLOAT, None),
        ],
        [onnx.ValueInfoProto(name="on"), onnx.ValueInfoProto(name="next")],
    )
    nodes = [
        make_node("Tanh", ["x"], ["t"], "first"),
        make_node("Loop", ["times", "", "x"], ["looped"], body=body),
        make_node("SplitToSequence", ["looped"], ["parts"]),
        make_node("SequenceAt", ["parts", "times"], ["part"]),
        make_node("Neg", ["part"], ["y"], "last"),
    ]
    model = make_model(nodes, {"x": [4]}, [weight("times", 3)])
    x = normal(4)
    work.capture_recorded(model, record(model, {"x": x}))
    np.testing.assert_allclose(work["y"], -(x + 3 * np.tanh(x))[3:], rtol=1e-6)
    assert judged(report("compare", work.bundle, status=INCOMPLETE)) == ["first", "last"]


def test_everything_unsupported_is_listed_at_once(work):
    nodes = [
        make_node("Einsum", ["ids", "ids"], ["dot"], equation="i,i"),
        make_node("ReduceLogSum", ["ids"], ["log"]),
        make_node("Equal", ["words", "word"], ["same"]),
        make_node("Det", ["x"], ["a"]),
        make_node("Det", ["a"], ["b"]),
        make_node("Relu", ["b"], ["c"], domain="com.example"),
        make_node("Relu", ["c"], ["d"], threshold=1.0),
        make_node("Cast", ["d"], ["e"], to=TensorProto.COMPLEX64),
        make_node("Resize", ["e"], ["f"], coordinate_transformation_mode="tf_half_pixel_for_nn"),
        make_node("Dropout", ["f"], ["g", "y"]),
        make_node("BatchNormalization", ["g"] * 5, ["h", "mean", "variance"]),
    ]
    inputs = {"x": [2, 2], "ids": (TensorProto.INT64, [2]), "words": (TensorProto.STRING, [1])}
    word = helper.make_tensor("word", TensorProto.STRING, [1], [b"a"])
    printed = " ".join(work.capture(make_model(nodes, inputs, [word], opset=11)).split())
    for words in [
        "Einsum of integers (1)",
        "ReduceLogSum of integers (1)",
        "Det (2)",
        "com.example::Relu (1)",
        "Relu with the attribute threshold (1)",
        "dtype complex64 (1)",
        "dtype string (2)",
        "tf_half_pixel_for_nn (1)",
        "Dropout whose mask is used before opset 12 (1)",
        "BatchNormalization that gives statistics without training_mode=1 (1)",
    ]:
        assert words in printed
    found = report("compare", work.bundle, status=INCOMPLETE)
    assert [layer["verdict"] for layer in found["layers"]] == ["incomplete"] * len(nodes)
