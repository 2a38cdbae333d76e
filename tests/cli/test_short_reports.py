"""A report stays short however many layers there are, and still says what was not judged."""

import json

import numpy as np
import pytest

PAIRS = 100


@pytest.fixture
def model(firstdiff):
    layers = [
        {"name": f"{op}{number}", "op": op} for number in range(PAIRS) for op in ("tanh", "neg")
    ]
    (firstdiff.folder / "m.json").write_text(json.dumps({"inputs": {"x": "8"}, "layers": layers}))
    return "m.json"


def test_a_healthy_run_has_one_line_for_all_its_layers(firstdiff, model):
    captured = firstdiff.run("capture", model, "-o", "b.h5")
    assert "1-200  tanh0 .. neg99  right  within rounding of the float64 result\n" in captured
    assert len(captured.splitlines()) <= 6
    compared = firstdiff.run("compare", "b.h5", "--precision", "fp16")
    assert "1-200  tanh0 .. neg99  rounding" in compared
    assert len(compared.splitlines()) <= 14
    listed = firstdiff.run("check", "b.h5", "--all-layers")
    assert listed.count("times the usual rounding error") == listed.count("no error") == PAIRS


def test_scattered_gaps_are_counted_and_do_not_hide_a_late_fault(firstdiff, model):
    firstdiff.run("capture", model, "-o", "b.h5", "--keep", "full")
    firstdiff.run("inspect", "b.h5", "--extract", "x", "-o", "x.npy")
    value, outputs = np.load(firstdiff.folder / "x.npy"), {}
    for number in range(PAIRS):
        outputs[f"tanh{number}_out"] = value = np.tanh(value.astype(float)).astype(np.float32)
        outputs[f"neg{number}_out"] = value = -value
    for number in range(0, PAIRS, 5):
        del outputs[f"tanh{number}_out"]

    def report():
        np.savez(firstdiff.folder / "y.npz", **outputs)
        return firstdiff.run("capture", model, "-o", "r.h5", "--force", "--recorded", "y.npz")

    gaps = report()
    assert "Layers 1 to 200: 160 without a fault, 40 not run or not judged\n" in gaps
    assert "Not run or not judged:\n    layer 1, tanh0" in gaps
    assert len(gaps.splitlines()) <= 18
    outputs["neg99_out"] += 1
    faulty = report()
    assert ["200", "neg99", "WRONG"] in map(str.split, faulty.splitlines())
    assert "The layer is wrong in all 8 elements." in faulty
    assert "40 not run or not judged" in faulty
