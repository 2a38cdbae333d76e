"""The operators of exported transformers, at sizes and in modes that ONNX's node tests lack."""

import numpy as np
import pytest
from model_tools import report
from onnx import TensorProto, helper
from onnx.helper import make_node
from record_onnxruntime import record, save
from test_onnx_import import Workspace, make_model, normal, weight


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def indices(low, end, *shape):
    return np.random.default_rng(shape).integers(low, end, shape)


def one_node(op, operands, opset=23, outputs=("y",), **attributes):
    """The model and its inputs. An operand of None is left out."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(operands)]
    given = {name: array for name, array in zip(names, operands, strict=True) if name}
    declared = {
        name: (helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for name, a in given.items()
    }
    node = make_node(op, names, outputs, "node", **attributes)
    return make_model([node], declared, opset=opset, outputs=outputs), given


def judge(work, model, given, outputs, status=0):
    save(work.folder / "recorded.npz", outputs)
    work.capture(model, "--recorded", work.folder / "recorded.npz", **given)
    return report("check", work.bundle, status=status)


HEADS = normal(2, 4, 5, 8)
KEYS = [normal(2, 2, 5, 8), normal(2, 2, 5, 6)]
PAST = [normal(2, 2, 3, 8), normal(2, 2, 3, 6)]
SPIKE = np.where(np.arange(40)[:, None, None] == 2, 300, normal(1, 40, 4, 4)).astype("f4")

AGAINST_RUNTIME = {
    "tiles": one_node(
        "Einsum", [normal(2, 30, 3, 9), normal(2, 17, 3, 9)], equation="bqhd,bkhd->hbkq"
    ),
    "implied": one_node("Einsum", [normal(3, 1, 4, 5), normal(1, 2, 5, 6)], equation="...zj,...ja"),
    "trace": one_node("Einsum", [normal(3, 5, 5)], equation="bii"),
    "long_sum": one_node("CumSum", [normal(3000, 2), np.array(0)], reverse=1, exclusive=1),
    "repeated_sum": one_node("CumSum", [np.full(2000, 0.1, "f4"), np.array(0)]),
    "vocabulary": one_node("TopK", [normal(2, 5000), np.array([20])], outputs=("y", "i")),
    "many_tuples": one_node(
        "ScatterND", [normal(9, 30, 2), indices(-9, 9, 700, 2), normal(700, 2)], reduction="add"
    ),
    "part": one_node("ScatterElements", [normal(4, 6), np.array([[-1, 2]]), normal(1, 2)], axis=1),
    "batches": one_node("GatherND", [normal(2, 3, 4, 5), indices(-3, 3, 2, 6, 2)], batch_dims=1),
    "sliding": one_node("LRN", [SPIKE], size=5, alpha=0.1),
    "by_group": one_node(
        "GroupNormalization", [normal(2, 6, 5), normal(3), normal(3) + 1], opset=18, num_groups=3
    ),
    "statistics": one_node("LayerNormalization", [HEADS, normal(8)], outputs=("y", "mean", "rstd")),
    "cache": one_node(
        "Attention", [HEADS, *KEYS, None, *PAST], outputs=("y", "keys", "values"), is_causal=1
    ),
}


@pytest.mark.parametrize("name", AGAINST_RUNTIME)
def test_onnx_runtime_is_accepted_and_agreed_with(work, name):
    model, given = AGAINST_RUNTIME[name]
    expected = record(model, given)
    assert all(layer["judged"] for layer in judge(work, model, given, expected)["layers"])
    work.capture(model, **given)
    for tensor, array in expected.items():
        np.testing.assert_allclose(work[tensor], array, rtol=1e-3, atol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("ordered", "values", "positions", "status"),
    [
        (1, [9, 5, 5], [1, 4, 0], 0),  # Any of the ties,
        (1, [9, 5, 5], [1, 2, 2], 1),  # but each only once.
        (1, [9, 5, 5], [1, 0, 3], 1),
        (1, [5, 9, 5], [0, 1, 2], 1),
        (0, [5, 9, 5], [4, 1, 2], 0),
        (0, [5, 5, 5], [0, 2, 4], 1),
        (0, [5, 9, 5], [1, 4, 2], 1),
    ],
)
def test_top_k_is_judged_by_the_values_that_it_points_to(work, ordered, values, positions, status):
    operands = [np.array([5, 9, 5, 1, 5], "f4"), np.array([3])]
    model, given = one_node("TopK", operands, outputs=("y", "i"), sorted=ordered)
    judge(work, model, given, {"y": np.array(values, "f4"), "i": np.array(positions)}, status)


@pytest.mark.parametrize(("value", "status"), [(7, 0), (8, 0), (1, 1)])
def test_either_of_two_updates_may_win(work, value, status):
    operands = [np.ones(2, "f4"), np.array([[0], [0]]), np.array([7, 8], "f4")]
    judge(work, *one_node("ScatterND", operands), {"y": np.array([value, 1], "f4")}, status)


@pytest.mark.parametrize(
    ("op", "positions"),
    [("ScatterND", [[2]]), ("ScatterElements", [-3]), ("GatherND", [[2]]), ("GatherElements", [2])],
)
def test_an_index_out_of_range_is_never_a_pass(work, op, positions):
    operands = [normal(2), np.array(positions), *([normal(1)] if "Scatter" in op else [])]
    model, given = one_node(op, operands)
    work.capture(model, **given)
    assert report("check", work.bundle, status=125)["verdict"] == "incomplete"


def test_generated_inputs_suit_a_language_model(work):
    nodes = [
        make_node("Flatten", ["input_ids"], ["flat"]),
        make_node("Gather", ["table", "flat"], ["y"]),
        make_node("Neg", ["attention_mask"], ["z"]),
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (TensorProto.INT64, [4, 100]))
    work.capture(make_model(nodes, inputs, [weight("table", normal(11, 2))], outputs=["y", "z"]))
    assert np.unique(work["input_ids"]).tolist() == list(range(11))
    assert work["attention_mask"].all()


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (one_node("Einsum", [normal(2)] * 3, equation="i,i,i"), "more than two operands"),
        (one_node("Einsum", [normal(2), normal(3)], equation="i,i"), "differs in size"),
        (one_node("Einsum", [normal(2), normal(2)], equation="ij,i"), "does not suit operand 0"),
        (one_node("Einsum", [normal(2), normal(2)], equation="i,i->k"), "label 'k'"),
        (one_node("TopK", [normal(2), np.array([3])], outputs=("y", "i")), "'k' is 3"),
        (one_node("GatherND", [normal(2), indices(0, 1, 1, 2)]), "coordinates of x"),
        (one_node("ScatterND", [normal(2, 3), indices(0, 1, 1, 1), normal(3)]), "updates must be"),
        (one_node("RotaryEmbedding", [HEADS, normal(2, 4, 4), normal(2, 4, 4)]), "needs 2x5"),
        (one_node("Attention", [HEADS, *KEYS, None, PAST[0]]), "past_value together"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_node_is_explained(work, case, words):
    model, given = case
    assert words in work.refusal(model, **given)
