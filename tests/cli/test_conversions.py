"""A value that its dtype cannot hold is refused."""

import json

import numpy as np
import pytest
from model_tools import extract


def model(firstdiff, source):
    described = {"inputs": {"x": source}, "layers": [{"name": "y", "op": "copy"}]}
    (firstdiff.folder / "m.json").write_text(json.dumps(described))
    return ("capture", "m.json", "-o", "b.h5")


@pytest.mark.parametrize(
    ("values", "dtype", "words"),
    [
        (np.float64([1, 1e300]), "float32", "1e+300 at [1], which would become infinite"),
        (np.float64([np.finfo("f8").min, 1]), "float32", "would become infinite"),
        (np.float32([1, -70000]), "float16", "would become infinite"),
        (np.int64([1, 2**31]), "int32", "would change"),
        (np.int64([1, 2**53 + 1]), "float64", "would change"),
    ],
)
@pytest.mark.parametrize("way", ["--input", "--recorded", "file"])
def test_a_file_whose_values_do_not_fit(firstdiff, values, dtype, words, way):
    np.savez(firstdiff.folder / "x.npz", x=values, y_out=np.ones(2))
    source = {"file": "x.npz"} if way == "file" else {"shape": "2", "constant": 1}
    options = {"--input": [way, "x=x.npz"], "--recorded": [way, "x.npz"], "file": []}[way]
    command = model(firstdiff, {**source, "dtype": dtype})
    assert words in firstdiff.run(*command, *options, status=2)


def test_what_is_not_finite_already_or_only_rounds_is_converted(firstdiff):
    values = np.float64([np.inf, np.nan, 65519, 1e-300])
    np.save(firstdiff.folder / "x.npy", values)
    firstdiff.run(*model(firstdiff, {"file": "x.npy", "dtype": "float16"}))
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "x"), values.astype("f2"))


@pytest.mark.parametrize(
    "source",
    [
        {"values": [1, 1e39]},
        {"shape": "4", "constant": 1e5, "dtype": "float16"},
        {"shape": "4", "uniform": [0, 1e39]},
        {"shape": "4", "normal": [0, 1e5], "dtype": "float16"},
        {"shape": "300", "ramp": [0, 1], "dtype": "int8"},
    ],
)
def test_a_json_source_beyond_its_dtype(firstdiff, source):
    assert "cannot hold" in firstdiff.run(*model(firstdiff, source), status=2)


@pytest.mark.parametrize("source", [{"values": [-1e9, 1e5]}, {"shape": "2", "uniform": [0, 1e6]}])
def test_a_precision_that_cannot_hold_a_source(firstdiff, source):
    command = model(firstdiff, source)
    assert "fp16 cannot convert" in firstdiff.run(*command, "--precision", "fp16", status=2)
    firstdiff.run(*command)
    assert "'x'" in firstdiff.run("compare", "b.h5", "--precision", "fp16", status=2)
    firstdiff.run("compare", "b.h5", "--precision", "bf16")


@pytest.mark.parametrize(
    "source",
    [
        {"values": [0, float(np.finfo("f4").min)]},
        {"values": [0, -1e9]},
        {"shape": "2", "constant": -1e9},
    ],
)
def test_a_mask_becomes_minus_infinity_with_a_note(firstdiff, source):
    note = "-inf where 'x' has negative values"
    command = model(firstdiff, source)
    assert note in firstdiff.run(*command, "--precision", "fp16")
    assert extract(firstdiff.folder / "b.h5", "x")[1] == -np.inf
    assert note not in firstdiff.run(*command, "--force")
    assert note in firstdiff.run("compare", "b.h5", "--precision", "fp16", status=1)
    words = ("matrix", "b.h5", "--device", "cpu", "--precision", "fp16")
    assert note in firstdiff.run(*words, status=1)
