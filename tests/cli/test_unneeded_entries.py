"""Array files that hold more than the model needs, or an array without a name."""

import json
import struct
import zipfile

import numpy as np
import pytest
from model_tools import extract

X = np.float32([1, -2, 3])
EXTRAS = {"config": {"lr": 1}, "label": "cat", "phase": np.complex64([1j])}
CAPTURE = ("capture", "m.json", "-o", "b.h5")


@pytest.fixture(autouse=True)
def model(firstdiff, monkeypatch):
    monkeypatch.chdir(firstdiff.folder)
    described = {"inputs": {"x": "3"}, "layers": [{"name": "y", "op": "neg"}]}
    (firstdiff.folder / "m.json").write_text(json.dumps(described))


def npz_with_extras(path):
    np.savez_compressed(path, x=X, **EXTRAS)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("README.txt", "hello")


def safetensors_with_float6(path):
    header = json.dumps(
        {
            "scale": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 4]},
            "x": {"dtype": "F32", "shape": [3], "data_offsets": [4, 16]},
        }
    ).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(4) + X.tobytes())


def folder_with_extras(path):
    path.mkdir()
    for name, value in {"x": X, **EXTRAS}.items():
        np.save(path / name, value)


def unnamed(path):
    np.savez(path, X, label="cat", step=3)


@pytest.mark.parametrize(
    "write", [npz_with_extras, safetensors_with_float6, folder_with_extras, unnamed]
)
def test_only_the_needed_entry_must_be_readable(firstdiff, write):
    write(firstdiff.folder / "given.npz")
    firstdiff.run(*CAPTURE, "--input", "x=given.npz")
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "y_out"), -X)


@pytest.mark.parametrize(
    ("unnamed_arrays", "named", "words"),
    [((X, X), {}, "no array 'x'"), ((), {"z": X}, "no array 'x'"), ((X,), {"x": {}}, "pickled")],
)
def test_no_other_entry_stands_in(firstdiff, unnamed_arrays, named, words):
    np.savez("x.npz", *unnamed_arrays, **named)
    assert words in firstdiff.run(*CAPTURE, "--input", "x=x.npz", status=2)


def test_recorded_outputs_and_weights_with_extras(firstdiff):
    np.savez("r.npz", x=X, y_out=-X, **EXTRAS)
    assert firstdiff.report(*CAPTURE, "--recorded", "r.npz")["verdict"] == "rounding"
    firstdiff.run("compare", "b.h5", "--weights", "r.npz")
    np.savez("r.npz", x=X.astype("c8"), y_out=-X)
    assert "'x.npy'" in firstdiff.run(*CAPTURE, "--force", "--recorded", "r.npz", status=2)


def test_an_unnamed_array_serves_one_source_without_a_key(firstdiff):
    def write_model(**inputs):
        described = {"inputs": inputs, "layers": [{"name": "y", "op": "neg", "inputs": ["x"]}]}
        (firstdiff.folder / "m.json").write_text(json.dumps(described))

    np.savez("x.npz", X)
    write_model(x={"file": "x.npz", "key": "image"})
    assert "no array 'image'" in firstdiff.run(*CAPTURE, status=2)
    write_model(x={"file": "x.npz"}, z={"file": "x.npz"})
    assert "cannot be both" in firstdiff.run(*CAPTURE, status=2)
    write_model(x="3", z="3")
    both = ("--input", "x=x.npz", "--input", "z=./x.npz")
    assert "cannot be both" in firstdiff.run(*CAPTURE, *both, status=2)
    write_model(x={"file": "x.npz"})
    firstdiff.run(*CAPTURE)
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "y_out"), -X)


def test_an_unnamed_recording_is_the_only_output(firstdiff):
    words = (*CAPTURE, "--force", "--input", "x=x.npy", "--recorded", "y.npz")
    np.save("x.npy", X)
    np.savez("y.npz", -X)
    assert "taken for 'y_out'" in firstdiff.run(*words)
    np.savez("y.npz", X)
    assert firstdiff.report(*words)["verdict"] == "wrong"
    np.savez("y.npz", X, y_out=-X)
    assert firstdiff.report(*words)["verdict"] == "rounding"
    np.savez("y.npz", -X, -X)
    assert "no array with the name" in firstdiff.run(*words, status=2)
    np.savez("y.npz", -X)
    layers = [{"name": name, "op": "neg", "inputs": ["x"]} for name in "yz"]
    described = {"inputs": {"x": "3"}, "layers": layers, "outputs": ["y_out", "z_out"]}
    (firstdiff.folder / "m.json").write_text(json.dumps(described))
    assert "no array with the name" in firstdiff.run(*words, status=2)
