"""The operators of exported transformers, at sizes and in modes that ONNX's node tests lack."""

import json

import numpy as np
import pytest
from model_tools import capture, extract, input_options, report
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_tools import record, save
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
SCORES = ("y", "keys", "values", "scores")
CHANNELS = [normal(4), normal(4) + 1, normal(4) - 1, normal(4) ** 2]


def scores(mode, mask=None, **attributes):
    operands = [HEADS, *KEYS, mask, *PAST]
    return one_node("Attention", operands, outputs=SCORES, qk_matmul_output_mode=mode, **attributes)


def crop(roi, sizes, **attributes):
    operands = [HEADS, np.array(roi, "f4"), None, np.array(sizes)]
    attributes |= {"axes": [2, 3], "coordinate_transformation_mode": "tf_crop_and_resize"}
    return one_node("Resize", operands, extrapolation_value=7.0, **attributes)


# Each with the output in which a small fault must be found.
MODES = {
    "products": (scores(0, is_causal=1, softcap=2.0), "scores"),
    "capped": (scores(1, normal(5, 8), softcap=2.0), "scores"),
    "masked": (scores(2, normal(5, 8) > -1, is_causal=1), "scores"),
    "probabilities": (scores(3, normal(5, 8), is_causal=1, scale=0.5), "scores"),
    "training": (
        one_node(
            "BatchNormalization",
            [HEADS, *CHANNELS],
            outputs=("y", "mean", "variance"),
            training_mode=1,
            momentum=0.3,
        ),
        "variance",
    ),
    "crop": (crop([0.1, -0.25, 1, 1.25], [9, 13], mode="linear"), "y"),
    "flipped_crop": (crop([0.9, 0.3, 0.2, 0.6], [7, 1]), "y"),
    "lp": (one_node("GlobalLpPool", [HEADS * 1000], opset=18, p=5), "y"),
    "swish": (one_node("Swish", [HEADS], opset=24, alpha=1.702), "y"),
}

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
    "column_major": one_node(
        "MaxPool",
        [normal(2, 2, 3, 4, 5)],
        outputs=("y", "i"),
        kernel_shape=[2] * 3,
        storage_order=1,
    ),
} | {name: case for name, (case, _) in MODES.items()}


@pytest.mark.parametrize("name", AGAINST_RUNTIME)
def test_onnx_runtime_is_accepted_and_agreed_with(work, name):
    model, given = AGAINST_RUNTIME[name]
    expected = record(model, given)
    assert all(layer["judged"] for layer in judge(work, model, given, expected)["layers"])
    work.capture(model, **given)
    for tensor, array in expected.items():
        # ONNX Runtime gives a hidden key the lowest finite score.
        ours = np.nan_to_num(work[tensor]) if tensor == "scores" else work[tensor]
        np.testing.assert_allclose(ours, array, rtol=1e-3, atol=1e-3, strict=True)


@pytest.mark.parametrize("name", MODES)
def test_one_element_that_is_off_by_a_thousandth_is_found(work, name):
    (model, given), tensor = MODES[name]
    outputs = record(model, given)
    outputs[tensor].flat[outputs[tensor].argmax()] *= 1.001
    judge(work, model, given, outputs, status=1)


@pytest.mark.parametrize(
    ("hidden", "status"), [(-np.inf, 0), (-65504, 0), (-65504 + 128, 0), (-60000, 1), (128, 1)]
)
def test_a_hidden_score_may_have_had_the_lowest_value_added(work, hidden, status):
    q, k = np.full((1, 1, 1, 1), 16, "f2"), np.full((1, 1, 2, 1), 8, "f2")
    attributes = {"is_causal": 1, "qk_matmul_output_mode": 2}
    model, given = one_node("Attention", [q, k, k], outputs=SCORES, **attributes)
    outputs = {"y": q / 2, "keys": k, "values": k, "scores": np.array([[[[128, hidden]]]], "f2")}
    judge(work, model, given, outputs, status)


@pytest.mark.parametrize(
    ("end", "last", "status"), [(1, 3, 0), (1, 7, 0), (1, 5, 1), (0.999, 7, 1), (1.001, 3, 1)]
)
def test_a_crop_that_ends_on_the_edge_may_fall_on_either_side(work, end, last, status):
    operands = [np.array([1, 2, 3], "f4"), np.array([0.5, end], "f4"), None, np.array([2])]
    mode = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    judge(work, *one_node("Resize", operands, **mode), {"y": np.array([2, last], "f4")}, status)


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


@pytest.mark.parametrize("kept", [(), ("scale",), ("bias",)])
def test_batch_norm_needs_no_scale_or_bias(tmp_path, kept):
    operands = dict(
        zip(["x", "scale", "bias", "mean", "variance"], [HEADS, *CHANNELS], strict=True)
    )
    names = [None if name in {"scale", "bias"} - set(kept) else name for name in operands]
    given = {name: operands[name] for name in names if name}
    layer = {"op": "batch_norm", "inputs": names, "outputs": ["y"]}
    inputs = {name: {"shape": array.shape} for name, array in given.items()}
    (tmp_path / "m.json").write_text(json.dumps({"inputs": inputs, "layers": [layer]}))
    capture(tmp_path / "m.json", tmp_path / "b.h5", *input_options(tmp_path, given))
    neutral = operands | {"scale": np.ones(4, "f4"), "bias": np.zeros(4, "f4")} | given
    expected = record(*one_node("BatchNormalization", list(neutral.values())))["y"]
    np.testing.assert_allclose(extract(tmp_path / "b.h5", "y"), expected, rtol=1e-5, atol=1e-5)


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
        (one_node("Einsum", [normal(2), normal(3)], equation="i,i"), "differs in size"),
        (one_node("Einsum", [normal(2), normal(2)], equation="ij,i"), "does not suit operand 0"),
        (one_node("Einsum", [normal(2), normal(2)], equation="i,i->k"), "label 'k'"),
        (one_node("TopK", [normal(2), np.array([3])], outputs=("y", "i")), "'k' is 3"),
        (one_node("GatherND", [normal(2), indices(0, 1, 1, 2)]), "coordinates of x"),
        (one_node("ScatterND", [normal(2, 3), indices(0, 1, 1, 1), normal(3)]), "updates must be"),
        (one_node("RotaryEmbedding", [HEADS, normal(2, 4, 4), normal(2, 4, 4)]), "needs 2x5"),
        (one_node("Attention", [HEADS, *KEYS, None, PAST[0]]), "past_value together"),
        (crop([0, 1], [3, 3]), "roi of 2 numbers"),
        (crop([0, 0, 1, np.nan], [3, 3]), "'roi' holds nan"),
        (one_node("GlobalLpPool", [HEADS], p=0), "'p' is 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_node_is_explained(work, case, words):
    model, given = case
    assert words in work.refusal(model, **given)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (one_node("Einsum", [normal(2)] * 3, equation="i,i,i"), "more than two operands"),
        (scores(4), "qk_matmul_output_mode=4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_variant_is_named_and_not_run(work, case, words):
    model, given = case
    printed = work.capture(model, **given)
    assert words in printed
    assert "Verdict: incomplete" in printed
