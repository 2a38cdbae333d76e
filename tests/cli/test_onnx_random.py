"""Random operators: seeded draws of our own, and the judging of another runtime's."""

import numpy as np
import pytest
from model_tools import report
from onnx import TensorProto
from onnx.helper import make_node
from onnx_tools import Workspace, make_model, normal, record, weight

COUNT = 20_000
CHANCES = np.linspace(0, 0.5, COUNT, dtype="f4")
LOGITS = np.log([[0.1, 0.2, 0.7]]).astype("f4")

# The operator, its attributes, its operand, and the mean and deviation of its draws.
DRAWS = [
    ("RandomNormal", {"shape": [COUNT], "mean": 3.0, "scale": 2.0}, None, 3, 2),
    ("RandomNormalLike", {}, CHANCES, 0, 1),
    ("RandomUniform", {"shape": [COUNT], "dtype": TensorProto.DOUBLE}, None, 0.5, 12**-0.5),
    ("RandomUniformLike", {"low": -3.0, "high": 3.0}, CHANCES, 0, 3**0.5),
    ("Bernoulli", {}, CHANCES, 0.25, (0.25 * 0.75) ** 0.5),
    ("Multinomial", {"sample_size": COUNT}, LOGITS, 1.6, 0.44**0.5),
]


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def drawing(op, attributes, x):
    inputs = {} if x is None else {"x": x}
    node = make_node(op, list(inputs), ["y"], "draw", seed=7.0, **attributes)
    return make_model([node], {name: list(a.shape) for name, a in inputs.items()}), inputs


@pytest.mark.parametrize(("op", "attributes", "x", "mean", "deviation"), DRAWS, ids=lambda v: None)
def test_draws_have_their_moments_and_follow_the_seed(work, op, attributes, x, mean, deviation):
    model, inputs = drawing(op, attributes, x)
    work.capture(model, **inputs)
    drawn = work["y"]
    assert drawn.mean() == pytest.approx(mean, abs=5 * deviation / COUNT**0.5)
    assert drawn.std() == pytest.approx(deviation, rel=0.03)
    assert report("compare", work.bundle)["verdict"] == "identical"
    work.capture(model, "--seed", "1", **inputs)
    assert not np.array_equal(work["y"], drawn)


@pytest.mark.parametrize(("op", "attributes", "x"), [row[:3] for row in DRAWS])
def test_recorded_draws_are_judged(work, op, attributes, x):
    model, inputs = drawing(op, attributes, x)
    tensors = record(model, inputs)
    if op == "Bernoulli":  # ONNX Runtime 1.32 gives 1 with the probability 1 - p.
        tensors["y"] = (np.random.default_rng(0).random(COUNT) < x).astype("f4")
    work.capture_recorded(model, tensors)
    np.testing.assert_array_equal(work["y"], tensors["y"])
    assert report("compare", work.bundle)["layers"][0]["judged"]
    work.capture_recorded(model, tensors | {"y": np.zeros_like(tensors["y"])})
    first = report("compare", work.bundle, status=1)["first_divergence"]
    assert (first["layer"], first["side"]) == ("draw", "capture")


@pytest.mark.parametrize("spoil", [lambda y: y * 1.1, lambda y: y + 0.1, lambda y: y / (y > -3)])
def test_normal_draws_that_are_a_little_off_are_wrong(work, spoil):
    model, _ = drawing("RandomNormal", {"shape": [COUNT]}, None)
    with np.errstate(divide="ignore"):
        work.capture_recorded(model, {"y": spoil(normal(COUNT))})
    assert report("check", work.bundle, status=1)["verdict"] == "wrong"


def test_dropout_in_training_scales_what_its_mask_keeps(work):
    node = make_node("Dropout", ["x", "ratio", "training"], ["y", "mask"], "drop", seed=3)
    weights = [weight("ratio", 0.3, "f4"), weight("training", True)]
    model, x = make_model([node], {"x": [COUNT]}, weights), normal(COUNT)
    work.capture(model, x=x)
    assert work["mask"].mean() == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(work["y"], x * work["mask"] / 0.7, rtol=1e-6)
    tensors = record(model, {"x": x})
    work.capture_recorded(model, tensors)
    assert all(layer["judged"] for layer in report("compare", work.bundle)["layers"])
    work.capture_recorded(model, tensors | {"y": x * tensors["mask"]})
    assert report("check", work.bundle, status=1)["first_divergence"]["layer"] == "drop"
