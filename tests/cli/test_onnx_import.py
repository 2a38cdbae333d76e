"""What ONNX's node tests leave out: older opsets, encodings, names, options and refusals."""

import numpy as np
import onnx
import pytest
from model_tools import capture, report
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_tools import FLOAT, Workspace, make_model, normal, record, save, weight


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


FILTER = normal(4, 2, 3, 2)
SCALES = np.array([1, 1, 1.5, 2], np.float32)

# Opset, operator, the operands after a 2x4x7x10 input, attributes.
AGAINST_RUNTIME = [
    (7, "Softmax", [], {}),
    (11, "LogSoftmax", [], {"axis": -2}),
    (7, "Clip", [], {"min": -0.5}),
    (7, "Pad", [], {"pads": [0, 0, 1, -2, 0, 0, 3, 1], "value": 1.5}),
    (9, "Slice", [], {"starts": [1, -5], "ends": [1000, -1], "axes": [1, 3]}),
    (11, "Unsqueeze", [], {"axes": [-1, 0]}),
    (11, "ReduceSum", [], {"axes": [0, -1], "keepdims": 0}),
    (11, "Split", [], {"axis": 1, "split": [4]}),
    (7, "Dropout", [], {"ratio": 0.25}),
    (7, "Upsample", [], {"scales": SCALES.tolist(), "mode": "linear"}),
    (9, "Upsample", [SCALES], {}),
    (10, "Resize", [np.array([1, 1, 0.6, 0.6], np.float32)], {}),
    (11, "Resize", [np.zeros(0, np.float32), np.array([1, 1, 1, 0.7], "f4")], {"mode": "cubic"}),
    (18, "GlobalLpPool", [], {"p": 1}),
    (18, "GlobalLpPool", [], {}),
    (18, "Conv", [FILTER], {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    (18, "Conv", [FILTER], {"group": 2, "auto_pad": "SAME_UPPER"}),
    (18, "Conv", [FILTER], {"group": 2, "auto_pad": "VALID", "dilations": [2, 3]}),
    (18, "ConvTranspose", [FILTER], {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
    (18, "ConvTranspose", [FILTER], {"output_shape": [14, 17], "strides": [2, 2], "group": 2}),
    (18, "ConvTranspose", [FILTER], {"output_shape": [22, 30], "strides": [3, 3]}),
    (18, "ConvTranspose", [FILTER], {"output_shape": [29, 41], "strides": [4, 4]}),
    (18, "MaxPool", [], {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER", "strides": [2, 2]}),
]


@pytest.mark.parametrize(("opset", "op", "operands", "attributes"), AGAINST_RUNTIME)
def test_agrees_with_onnx_runtime(work, opset, op, operands, attributes):
    weights = [weight(f"w{i}", values) for i, values in enumerate(operands)]
    node = make_node(op, ["x", *(w.name for w in weights)], ["y"], **attributes)
    x = normal(2, 4, 7, 10)
    model = make_model([node], {"x": list(x.shape)}, weights, opset)
    work.capture(model, x=x)
    expected = record(model, {"x": x})["y"]
    np.testing.assert_allclose(work["y"], expected, rtol=1e-5, atol=1e-5, strict=True)


def test_a_float16_recording_holds_the_values_that_each_node_really_read(work):
    # Had Sub read the unrounded square, it would give 2**-20 and not 0.
    nodes = [make_node("Mul", ["x", "x"], ["square"]), make_node("Sub", ["square", "c"], ["y"])]
    weights = [weight("c", [1 + 2**-9], "f2")]
    model = make_model(nodes, {"x": (TensorProto.FLOAT16, [1])}, weights)
    x = np.array([1 + 2**-10], "f2")
    tensors = record(model, {"x": x})
    assert tensors["y"].tolist() == [0]
    save(work.folder / "recorded.npz", tensors)
    work.capture(model, "--recorded", work.folder / "recorded.npz", x=x)
    assert report("check", work.bundle)["verdict"] == "rounding"


@pytest.mark.parametrize("raw", [False, True])
def test_every_dtype_in_both_encodings(work, raw):
    arrays = {code: np.array([1, 0, 100], code) for code in ["u1", "u2", "u4", "u8", "?"]}
    arrays |= {code: np.array([1, -2, 100], code) for code in ["i1", "i2", "i4", "i8"]}
    arrays |= {code: np.array([1.5, -2, np.inf], code) for code in ["f2", "f4", "f8"]}
    weights = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape, a, raw=raw)
        for name, a in arrays.items()
    ]
    nodes = [make_node("Identity", [name], [f"{name} out"]) for name in arrays]
    work.capture(make_model(nodes, {}, weights, outputs=["f4 out"]))
    for name, array in arrays.items():
        np.testing.assert_array_equal(work[f"{name} out"], array, strict=True)


def external_model(**fields):
    tensor = TensorProto(name="w", data_type=FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))
    return make_model([make_node("Neg", ["w"], ["y"])], {}, [tensor])


def test_external_data_is_checked_and_confined(tmp_path):
    (tmp_path / "inner").mkdir()
    work = Workspace(tmp_path / "inner")
    for folder in (tmp_path, work.folder):
        np.arange(4, dtype=np.float32).tofile(folder / "data")
    (work.folder / "link").symlink_to(tmp_path / "data")
    work.capture(external_model(location="data", offset=8, length=8))
    assert work["y"].tolist() == [-2, -3]
    for fields, words in [
        ({"location": "data", "offset": 12}, "truncated"),
        ({"location": "data", "length": 4}, "takes 8 bytes"),
        ({"location": "data", "offset": -4}, "invalid external offset"),
        ({"location": "absent"}, "must be beside the model"),
        ({"location": "../data"}, "outside the model's folder"),
        ({"location": tmp_path / "data"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
    ]:
        assert words in work.refusal(external_model(**fields))


def test_a_download_cache_may_link_the_model_and_its_data_to_another_folder(work):
    blobs = work.folder / "blobs"
    snapshot = work.folder / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    onnx.save(external_model(location="data"), blobs / "1")
    np.ones(2, np.float32).tofile(blobs / "2")
    (snapshot / "model.onnx").symlink_to(blobs / "1")
    (snapshot / "data").symlink_to(blobs / "2")
    capture(snapshot / "model.onnx", work.bundle)
    assert work["y"].tolist() == [-1, -1]


SUM = make_model([make_node("Add", ["a", "b"], ["y"])], {"a": ["batch", 3], "b": ["batch", 1]})


def test_a_symbol_set_once_holds_for_every_input(work):
    for option in ("a=5x3", "batch=5"):
        work.capture(SUM, "--shape", option)
        assert work["b"].shape == (5, 1)
    work.capture(SUM, a=np.full((4, 3), 0.1))
    np.testing.assert_array_equal(work["y"], np.float32(0.1) + work["b"] * np.ones(3, np.float32))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--shape a=1x3 --shape b=1x1"),
        (["--shape", "a=5x4"], "the model needs [batch, 3]"),
        (["--shape", "a=5x3", "--shape", "b=6x1"], "'batch' is 5 according to input 'a', but 6"),
        (["--shape", "bacth=5"], "did you mean 'batch'"),
    ],
)
def test_wrong_shapes_are_explained(work, options, words):
    assert words in work.refusal(SUM, *options)


def test_an_input_with_an_initializer_is_a_weight_until_it_is_given(work):
    model = make_model([make_node("Neg", ["w"], ["y"])], {"w": [2]}, [weight("w", [1, 2], "f4")])
    work.capture(model)
    assert work["y"].tolist() == [-1, -2]
    work.capture(model, w=np.array([3, 4]))
    assert work["y"].tolist() == [-3, -4]


def test_shape_arithmetic_is_resolved_at_import(work):
    nodes = [
        make_node("Relu", ["x"], ["r"]),
        make_node("Shape", ["r"], ["sizes"]),
        make_node("Constant", [], ["last"], value_int=-1),
        make_node("Gather", ["sizes", "last"], ["width"]),
        make_node("Div", ["width", "two"], ["half"]),
        make_node("Unsqueeze", ["half", "zero"], ["halves"]),
        make_node("Concat", ["zero", "halves", "rest"], ["shape"], axis=0),
        make_node("Reshape", ["r", "shape"], ["y"]),
    ]
    weights = [weight("two", 2), weight("zero", [0]), weight("rest", [-1])]
    work.capture(make_model(nodes, {"x": ["n", "m"]}, weights), "--shape", "x=3x10")
    assert work["y"].shape == (3, 5, 2)
    assert len(report("check", work.bundle)["layers"]) == len(nodes) - 1


def test_a_shape_cannot_come_from_generated_values(work):
    nodes = [make_node("Abs", ["s"], ["t"]), make_node("Reshape", ["x", "t"], ["y"], "fold")]
    model = make_model(nodes, {"x": [6], "s": (TensorProto.INT64, [2])})
    message = work.refusal(model)
    assert "'fold'" in message
    assert "--input s=FILE.npy" in message
    assert "would change" in work.refusal(model, s=np.array([1.5, 4]))
    work.capture(model, s=np.array([-2, 3]))
    assert work["y"].shape == (2, 3)


def test_only_the_branch_that_is_taken_is_imported_and_recorded(work):
    def branch(node, weights=()):
        return helper.make_graph([node], "", [], [onnx.ValueInfoProto(name="inner")], weights)

    nodes = [
        make_node("Size", ["x"], ["count"]),
        make_node("Equal", ["count", "two"], ["pair"]),
        make_node(
            "If",
            ["pair"],
            ["y"],
            then_branch=branch(make_node("Mul", ["x", "w"], ["inner"]), [weight("w", 3, "f4")]),
            else_branch=branch(make_node("Det", ["x"], ["inner"])),
        ),
    ]
    model = make_model(nodes, {"x": ["n"]}, [weight("two", 2)])
    x = np.array([1, 2], "f4")
    save(work.folder / "recorded.npz", record(model, {"x": x}))
    work.capture(model, "--recorded", work.folder / "recorded.npz", x=x)
    assert [layer["judged"] for layer in report("check", work.bundle)["layers"]] == [True] * 4
    assert work["y"].tolist() == [3, 6]
    assert "Det (1)" in work.capture(model, "--shape", "n=3")


def test_layers_get_unique_valid_names_and_no_metadata(work):
    names = ["", "twice", "twice", "Relu_0", "bad?"]
    nodes = [make_node("Relu", [f"t{i}"], [f"t{i + 1}"], name) for i, name in enumerate(names)]
    nodes[0].doc_string = "/home/someone/train.py"
    nodes[0].metadata_props.add(key="stack_trace", value="/home/someone/train.py")
    model = make_model(nodes, {"t0": [2]}, outputs=["t5"])
    work.capture(model.SerializeToString().replace(b"bad?", b"bad\xff"))
    layers = [layer["layer"] for layer in report("check", work.bundle)["layers"]]
    assert layers == ["Relu_0_2", "twice", "twice_2", "Relu_0", "bad\\xff"]
    assert b"someone" not in work.bundle.read_bytes()


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (make_node("Relu", ["absent"], ["y"]), "reads 'absent'"),
        (make_node("Relu", ["x"], ["x"]), "'x' twice"),
        (make_node("Relu", ["x"], ["z"]), "'y' is not computed"),
        (make_node("Shape", ["x", "x"], ["y"]), "unexpected operand"),
        (make_node("Reshape", ["x"], ["y"]), "lacks its shape"),
        (make_node("Squeeze", ["x"], ["y"], axes=[2]), "cannot remove axis 2"),
        (make_node("Unsqueeze", ["x"], ["y"], axes=[1, 1]), "axes [1, 1]"),
        (make_node("Conv", ["x", "x"], ["y"], kernel_shape=[3]), "kernel_shape [3]"),
        (make_node("Conv", ["x", "x"], ["y"], auto_pad="VALID", pads=[1, 1]), "both auto_pad"),
        (make_node("MaxPool", ["x"], ["y"], kernel_shape=2), "wrong type"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.op_type,
)
def test_a_malformed_node_is_explained(work, node, words):
    assert words in work.refusal(make_model([node], {"x": [1, 1, 4]}))


def test_a_truncated_model_is_refused(work):
    whole = SUM.SerializeToString()
    for length in (0, 2, len(whole) // 2, len(whole) - 6, len(whole) - 1):
        assert "truncated" in work.refusal(whole[:length], "--shape", "batch=1")
