"""Shapes and branches that follow from the data."""

import numpy as np
import onnx
import pytest
from model_tools import report, run
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_tools import Workspace, make_model, normal, record, weight


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def assert_all_judged(work):
    found = report("compare", work.bundle)
    assert all(layer["judged"] for layer in found["layers"])


def positives(shape):
    nodes = [
        make_node("Relu", ["x"], ["r"]),
        make_node("NonZero", ["r"], ["where"], "nonzero"),
        make_node("Transpose", ["where"], ["rows"]),
        make_node("GatherND", ["x", "rows"], ["y"]),
    ]
    return make_model(nodes, {"x": list(shape)})


@pytest.mark.parametrize(
    "x", [normal(5), normal(3, 50, 70), -np.ones((2, 2), "f4"), normal(64) ** 2]
)
def test_nonzero_agrees_with_numpy(work, x):
    work.capture(positives(x.shape), x=x)
    np.testing.assert_array_equal(work["where"], np.nonzero(x > 0))
    np.testing.assert_array_equal(work["y"], x[x > 0])
    assert_all_judged(work)


def test_nonzero_of_a_generated_input(work):
    assert "generated for 'x'" in work.capture(positives([9]))
    np.testing.assert_array_equal(work["y"], work["x"][work["x"] > 0])


def test_a_wrong_coordinate_is_found(work):
    x = normal(4, 6)
    tensors = record(positives(x.shape), {"x": x})
    tensors["where"][1, 2] ^= 1
    work.capture_recorded(positives(x.shape), tensors)
    first = report("check", work.bundle, status=1)["first_divergence"]
    assert (first["layer"], first["index"]) == ("nonzero", [1, 2])


@pytest.mark.parametrize(
    ("found", "status"), [([0, 3], 1), ([0, 1, 2, 3], 1), ([0, 2], 125), ([], 125)]
)
def test_a_recorded_nonzero_with_a_wrong_count_does_not_pass(work, found, status):
    model = make_model([make_node("NonZero", ["x"], ["y"])], {"x": [4]})
    work.capture_recorded(model, {"x": np.array([1, 0, 2, 3], "f4"), "y": np.array([found], "i8")})
    first = report("compare", work.bundle, status=status)["first_divergence"]
    assert first is None or first["side"] == "capture"


def test_a_replay_that_finds_another_count_is_incomplete(work):
    work.capture(positives([2]), "--keep", "digest", x=np.array([1e-9, 1], "f4"))
    found = report("compare", work.bundle, "--precision", "fp16", status=125)
    assert [each["layer"] for each in found["layers"] if not each["judged"]] == ["nonzero"]


# It counts up to the rounded-up sum of its input, as a speech model does with its durations.
FRAMES = make_model(
    [
        make_node("ReduceSum", ["x"], ["sum"], "sum", keepdims=0),
        make_node("Ceil", ["sum"], ["whole"]),
        make_node("Cast", ["whole"], ["length"], "length", to=TensorProto.INT64),
        make_node("Range", ["zero", "length", "one"], ["y"]),
    ],
    {"x": ["n"]},
    [weight("zero", 0), weight("one", 1)],
)


def test_a_shape_follows_the_run_where_that_rounds_otherwise(work):
    x = np.array([3, 2**-12], "f4")
    work.capture(FRAMES, x=x)
    assert work["y"].tolist() == [0, 1, 2, 3]
    work.capture(FRAMES, "--precision", "fp16", x=x)
    assert work["y"].tolist() == [0, 1, 2]
    assert_all_judged(work)


def test_a_run_from_which_no_shape_follows_is_incomplete(work):
    nodes = [*FRAMES.graph.node[:3], make_node("Unsqueeze", ["length", "axes"], ["shape"])]
    nodes.append(make_node("Reshape", ["four", "shape"], ["y"]))
    model = make_model(nodes, {"x": [2]}, [weight("axes", [0]), weight("four", [1, 2, 3, 4])])
    work.capture(model, "--precision", "fp16", x=np.array([3, 2**-12], "f4"))
    assert report("check", work.bundle, status=125)["verdict"] == "incomplete"


def test_a_shape_follows_the_recording(work):
    # Adding from the left in float32 loses both small terms, and is right.
    x = np.array([3, 1e-7, 1e-7], "f4")
    work.capture(FRAMES, x=x)
    assert len(work["y"]) == 4
    three = np.array(3, "f4")
    tensors = {"x": x, "sum": three, "whole": three, "length": np.array(3), "y": np.arange(3)}
    work.capture_recorded(FRAMES, tensors)
    assert_all_judged(work)


def test_a_branch_follows_the_data(work):
    def branch(op):
        nodes = [make_node(op, ["x"], [op])]
        return helper.make_graph(nodes, "", [], [onnx.ValueInfoProto(name=op)])

    nodes = [
        make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        make_node("Less", ["mean", "zero"], ["low"]),
        make_node("If", ["low"], ["y"], then_branch=branch("Neg"), else_branch=branch("Exp")),
    ]
    model = make_model(nodes, {"x": [3]}, [weight("zero", 0, "f4")])
    for options, inputs in [
        (["--seed", "1"], {}),
        ([], {"x": [-1, -2, 1]}),
        ([], {"x": [1, 2, 0]}),
    ]:
        work.capture(model, *options, **inputs)
        x = work["x"]
        np.testing.assert_allclose(work["y"], -x if x.mean() < 0 else np.exp(x), rtol=1e-6)
        work.capture_recorded(model, record(model, {"x": x}))
        assert_all_judged(work)


def test_branches_may_use_the_same_names(work):
    def choice(operand, output):
        nodes = [make_node("Mul", [operand, "w"], ["t"]), make_node("Neg", ["t"], ["out"])]
        results = [onnx.ValueInfoProto(name="out")]
        branch = helper.make_graph(nodes, "", [], results, [weight("w", 2, "f4")])
        return make_node("If", ["yes"], [output], then_branch=branch, else_branch=branch)

    nodes = [choice("x", "a"), choice("a", "b"), make_node("Abs", ["b"], ["t"])]
    model = make_model(nodes, {"x": [3]}, [weight("yes", True)], outputs=["t"])
    x = normal(3)
    work.capture_recorded(model, record(model, {"x": x}))
    np.testing.assert_array_equal(work["t"], 4 * abs(x))
    assert_all_judged(work)


def test_a_model_with_open_sizes_supplies_the_weights_that_a_zip_left_out(work):
    nodes = [
        make_node("RandomNormalLike", ["x"], ["noise"]),
        make_node("Constant", [], ["gain"], value_float=0.5),
        make_node("Sum", ["x", "noise", "gain", "w"], ["sum"]),
        make_node("Shape", ["sum"], ["y"]),
    ]
    model = make_model(nodes, {"x": ["n", 4]}, [weight("w", normal(4))])
    work.capture_recorded(model, record(model, {"x": normal(3, 4)}))
    packed = work.folder / "packed.zip"
    run("pack", work.bundle, "-o", packed, "--no-weights", "--device", "cpu")
    assert "without 2 weights" in run("compare", packed, status=2)
    assert report("compare", packed, "--weights", work.model)["verdict"] != "incomplete"
