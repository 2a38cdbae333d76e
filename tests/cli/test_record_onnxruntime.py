"""firstdiff record-onnxruntime."""

import json
import sys

import numpy as np
import onnx
import pytest
from model_tools import extract, report, run
from onnx.helper import make_node
from onnx_tools import make_model, normal, weight

X, W = normal(4, 8), normal(8, 3)
COMMAND = ("record-onnxruntime", "model.onnx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIRSTDIFF_PYTHON", sys.executable)
    nodes = [make_node("MatMul", ["x", "w"], ["file"]), make_node("Tanh", ["file"], ["y"])]
    model = make_model(nodes, {"x": ["n", 8]}, [weight("w", W)])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    np.save("x.npy", X.astype("f8"))
    return tmp_path


def test_one_command_makes_a_bundle_that_replays(folder):
    printed = run(*COMMAND, "--input", "x=x.npy", "-o", "ort.h5", "--device", "cpu", "--json", "-")
    assert [layer["judged"] for layer in json.loads(printed)["layers"]] == [True, True]
    assert {file.name for file in folder.iterdir()} == {"model.onnx", "data", "x.npy", "ort.h5"}
    np.testing.assert_allclose(extract(folder / "ort.h5", "y"), np.tanh(X @ W), atol=1e-5)
    assert "recorded by ONNX Runtime" in run("compare", "ort.h5", "--device", "cpu")


def test_the_arrays_alone_are_enough_for_capture():
    np.savez("inputs.npz", x=X, other=W)
    run(*COMMAND, "--input", "x=inputs.npz", "-o", "ort.npz")
    assert np.load("ort.npz").files == ["x", "file", "y"]
    found = report("capture", "model.onnx", "--recorded", "ort.npz", "-o", "ort.h5")
    assert found["verdict"] == "rounding"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "a.h5"], "add --input x=FILE.npy"),
        (["-o", "a.h5", "--input", "x=data"], "data is damaged, or is not an .npy"),
        (["-o", "a.h5", "--input", "x=x.npy", "--provider", "Fast"], "has no Fast"),
        (["-o", "data", "--input", "x=x.npy"], "data exists"),
        (["-o", "x.npy", "--input", "x=x.npy", "--force"], "one of the files to read"),
    ],
)
def test_a_mistake_is_explained_and_changes_no_file(folder, words, message):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert message in run(*COMMAND, *words, status=2)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_float8_codes_pass_from_node_to_node(folder):
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        make_node("DequantizeLinear", ["codes", "scale"], ["y"]),
    ]
    zero = onnx.helper.make_tensor("zero", onnx.TensorProto.FLOAT8E4M3FN, [], [0])
    model = make_model(nodes, {"x": [4, 8]}, [weight("scale", 0.1, "f4"), zero], opset=21)
    onnx.save(model, "model.onnx")
    found = report(*COMMAND, "--input", "x=x.npy", "-o", "ort.h5")
    assert [layer["verdict"] for layer in found["layers"]] == ["rounding"] * 2
    np.testing.assert_allclose(extract(folder / "ort.h5", "y"), X, rtol=2**-4, atol=1e-3)


def test_bfloat16_passes_from_node_to_node():
    nodes = [
        make_node("Cast", ["x"], ["narrow"], to=onnx.TensorProto.BFLOAT16),
        make_node("Cast", ["narrow"], ["y"], to=onnx.TensorProto.FLOAT),
    ]
    onnx.save(make_model(nodes, {"x": [4, 8]}), "model.onnx")
    found = report(*COMMAND, "--input", "x=x.npy", "-o", "ort.h5")
    assert [layer["verdict"] for layer in found["layers"]] == ["rounding"] * 2
