"""firstdiff pack: what fits, what is left out, and what the zip alone still shows."""

import json
import zipfile

import numpy as np
import pytest

FAULT = "batch conv2 2"
KEYS = ("layer", "tensor", "index", "side", "verdict")


@pytest.fixture
def weights():
    random = np.random.default_rng(0)
    shapes = {"conv1": (48, 4, 3, 3), "conv2": (4, 48, 1, 1), "wide": (400, 256)}
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


@pytest.fixture
def model(firstdiff, weights):
    """The weight of `wide` takes 410 kB, and the output of conv1 200 kB."""
    np.savez(firstdiff.folder / "w.npz", **weights)
    real = {name: {"file": "w.npz", "key": name} for name in weights}
    layers = [
        {"name": "conv1", "op": "conv", "pads": 1, "weights": {"weight": real["conv1"]}},
        {"name": "pool", "op": "avg_pool", "kernel": 2, "strides": 2},
        {"name": "conv2", "op": "conv", "weights": {"weight": real["conv2"], "bias": "4"}},
        {"name": "flat", "op": "flatten"},
        {"name": "wide", "op": "gemm", "transpose_b": 1, "weights": {"weight": real["wide"]}},
    ]
    (firstdiff.folder / "m.json").write_text(
        json.dumps({"inputs": {"x": "4x4x16x16"}, "layers": layers})
    )
    return "m.json"


def pack(firstdiff, bundle, *options, **more):
    return firstdiff.report("pack", bundle, "-o", "r.zip", "--force", *options, **more)["pack"]


def entry(firstdiff, name):
    with zipfile.ZipFile(firstdiff.folder / "r.zip") as archive:
        assert archive.testzip() is None
        return archive.read(name).decode()


def divergence(firstdiff, *words, **more):
    first = firstdiff.report("compare", *words, status=1, **more)["first_divergence"]
    return [first[key] for key in KEYS]


@pytest.mark.parametrize("side", ["capture", pytest.param("replay", marks=pytest.mark.slow)])
def test_the_richest_bundle_that_fits_names_the_same_element(firstdiff, model, side):
    at_capture, here = (FAULT, None) if side == "capture" else (None, FAULT)
    bundle = firstdiff.capture("b.h5", model=model, fault=at_capture)
    expected = divergence(firstdiff, bundle, fault=here)
    assert expected == ["conv2", "conv2_out", [2, 0, 0, 0], side, "wrong"]
    for limit, contents in [(25_000_000, "full"), (520_000, "digest"), (150_000, "layer")]:
        packed = pack(firstdiff, bundle, "--max-size", limit, fault=here)
        assert (packed["contents"], packed["shows_fault"]) == (contents, True)
        assert packed["bytes"] == (firstdiff.folder / "r.zip").stat().st_size < limit
        assert "repro.py runs layer 3, 'conv2', the first that" in entry(firstdiff, "README.txt")
        assert 'LAYER = "conv2"' in entry(firstdiff, "repro.py")
        assert "First divergence: layer 3, conv2" in entry(firstdiff, "report.html")
        assert bool(packed["left_out"]) == (contents != "full")
        assert "layer 3, conv2" in entry(firstdiff, "report.md")
        assert "'conv2.weight'" in entry(firstdiff, "README.txt")
        assert divergence(firstdiff, "r.zip", fault=here) == expected
    assert firstdiff.files() == ["b.h5", "m.json", "r.zip", "w.npz"]


def test_a_zip_that_lost_the_fault_says_so(firstdiff, model):
    bundle = firstdiff.capture("b.h5", model=model)
    fault = "element conv2 0 conv1"
    packed = pack(firstdiff, bundle, "--max-size", "150kB", fault=fault)
    assert (packed["contents"], packed["shows_fault"]) == ("layer", False)
    warning = "the fault of 'conv2' did not show when this zip was replayed"
    assert f"Warning: {warning}" in entry(firstdiff, "README.txt")
    assert warning in firstdiff.run("compare", "r.zip", fault=fault)


def test_the_script_gives_way_before_the_layer_does(firstdiff, model):
    bundle = firstdiff.capture("b.h5", model=model)
    packed = pack(firstdiff, bundle, "--layer", "wide", "--no-replay", "--max-size", "0.5 MB")
    assert packed["files"] == ["README.txt", "report.md", "report.html", "bundle.h5"]
    assert "a PyTorch script, since its copy of the operands does not fit" in packed["left_out"]


def test_the_charts_give_way_last(firstdiff):
    model = {"inputs": {"x": "4"}, "layers": [{"op": "tanh"}] * 300}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    bundle = firstdiff.capture("b.h5", model="m.json")
    packed = pack(firstdiff, bundle, "--layer", "7", "--no-replay", "--max-size", "12kB")
    assert "the charts of report.html" in packed["left_out"]
    assert "repro.py" in packed["files"]
    assert "Verdict: rounding" in entry(firstdiff, "report.html")


def test_the_page_lists_values_of_the_packed_layer_alone(firstdiff, model):
    pack(firstdiff, firstdiff.capture("b.h5", model=model), "--layer", "conv2")
    data = (
        entry(firstdiff, "report.html").split('type="application/json">')[1].split("</script>")[0]
    )
    details = {it["name"]: it["detail"] for it in json.loads(data)["layers"] if "detail" in it}
    assert len(details) > 1
    for name, detail in details.items():
        assert bool(detail["neighbours"] or detail["capture"]["elements"]) == (name == "conv2")


def test_if_nothing_fits_it_names_what_is_too_large(firstdiff, model):
    bundle = firstdiff.capture("b.h5", model=model)
    error = firstdiff.run("pack", bundle, "-o", "r.zip", "--max-size", "100kB", status=2)
    assert "410 kB  'wide.weight' (weight, float32 400x256)" in error
    assert "--no-weights" in error
    assert firstdiff.files() == ["b.h5", "m.json", "w.npz"]


def test_weights_are_left_out_and_found_again_by_hash(firstdiff, model, weights):
    bundle = firstdiff.capture("b.h5", model=model, fault=FAULT)
    packed = pack(firstdiff, bundle, "--no-weights", "--max-size", "100kB")
    assert (packed["contents"], packed["shows_fault"]) == ("digest", True)
    assert [values["left_out"] for values in packed["private"]] == [True] * 3
    assert "a PyTorch script, since it would need the weights" in packed["left_out"]
    assert "may show or copy the values" in entry(firstdiff, "README.txt")
    hashes = [line for line in entry(firstdiff, "README.txt").splitlines() if ", hash " in line]
    refusal = firstdiff.run("compare", "r.zip", status=2)
    assert len(hashes) == 3
    assert all(line in refusal for line in hashes)

    renamed = {f"other.{name}": values.astype(np.float64) for name, values in weights.items()}
    np.savez(firstdiff.folder / "renamed.npz", **renamed)
    for file in ("renamed.npz", "m.json", bundle):
        assert divergence(firstdiff, "r.zip", "--weights", file) == divergence(firstdiff, bundle)

    weights["wide"][7, 7] += 1
    np.savez(firstdiff.folder / "newer.npz", **weights)
    refusal = firstdiff.run("compare", "r.zip", "--weights", "newer.npz", status=2)
    assert "another checkpoint" in refusal
    assert [line for line in hashes if line in refusal] == hashes[2:]


def test_only_the_weights_of_a_given_file_are_left_out(firstdiff, model, weights):
    bundle = firstdiff.capture("b.h5", model=model)
    np.save(firstdiff.folder / "wide.npy", weights["wide"])
    packed = pack(firstdiff, bundle, "--weights", "wide.npy")
    assert [values["tensor"] for values in packed["private"] if values["left_out"]] == [
        "wide.weight"
    ]
    assert firstdiff.report("compare", "r.zip", "--weights", "wide.npy")["verdict"] == "identical"
    np.save(firstdiff.folder / "wide.npy", weights["wide"] + 1)
    error = firstdiff.run("pack", bundle, "-o", "x.zip", "--weights", "wide.npy", status=2)
    assert "no array of --weights matches" in error


def test_the_zip_says_how_it_was_replayed(firstdiff, model):
    bundle = firstdiff.capture("b.h5", model=model)
    packed = pack(firstdiff, bundle, "--layer", "conv2", "--layout", "channels_last")
    assert "compare THIS.zip --layout channels_last\n" in entry(firstdiff, "README.txt")
    assert "repro.py" not in packed["files"]


@pytest.mark.parametrize("size", ["0", "-5", "MB", "25 parsecs", "nan"])
def test_a_size_must_be_one(firstdiff, size):
    error = firstdiff.run("pack", "b.h5", "-o", "r.zip", f"--max-size={size}", status=2)
    assert "expected a size" in error
