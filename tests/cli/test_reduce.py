"""firstdiff reduce, with faults beneath the program."""

import json

import numpy as np
import pytest

BATCH = "batch conv2 2"


def model_file(firstdiff, inputs, layers):
    (firstdiff.folder / "m.json").write_text(json.dumps({"inputs": inputs, "layers": layers}))
    return "m.json"


@pytest.fixture
def net(firstdiff):
    conv = {"op": "conv", "pads": 1}
    layers = [
        {"name": "conv1", **conv, "weights": {"weight": "4x2x3x3", "bias": "4"}},
        {"name": "relu1", "op": "relu"},
        {"name": "tanh1", "op": "tanh"},
        {"name": "conv2", **conv, "weights": {"weight": "6x4x3x3", "bias": "6"}},
        {"name": "relu2", "op": "relu"},
    ]
    return model_file(firstdiff, {"x": "7x2x16x16"}, layers)


def reduce(firstdiff, bundle, *options, **more):
    return firstdiff.report("reduce", bundle, "-o", "small.h5", *options, **more)


def names(report):
    return [row["layer"] for row in report["layers"]]


def sizes(report):
    return {d["name"]: (d["to"], d["right_at"]) for d in report["reduction"]["dimensions"]}


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_it_finds_the_batch_at_which_a_fault_starts(firstdiff, net, keep):
    bundle = firstdiff.capture("b.h5", "--keep", keep, model=net)
    report = reduce(firstdiff, bundle, fault=BATCH)
    assert sizes(report) == {
        "batch": (3, 2),
        **dict.fromkeys(["input channels", "output channels", "height", "width"], (1, None)),
    }
    assert report["reduction"]["private"] == []
    assert firstdiff.files() == ["b.h5", "m.json", "small.h5"]

    elsewhere = firstdiff.report("compare", "small.h5", status=1)
    first = elsewhere["first_divergence"]
    assert (first["layer"], first["index"], first["side"]) == ("conv2", [2, 0, 0, 0], "capture")
    assert "right at batch 2, wrong at 3" in elsewhere["notes"]


def test_a_reduced_bundle_is_to_be_packed_and_not_reduced_again(firstdiff, net):
    reduce(firstdiff, firstdiff.capture("b.h5", model=net), fault=BATCH)
    line = firstdiff.run("compare", "small.h5", fault=BATCH, status=1).splitlines()[-1]
    assert line.startswith("Next: firstdiff pack small.h5 -o small.zip")
    firstdiff.run(*line.split()[2:], fault=BATCH)
    assert "Next:" not in firstdiff.run("compare", "small.zip", fault=BATCH, status=1)


@pytest.mark.slow
def test_a_fault_of_some_sizes_alone_is_followed_down(firstdiff):
    model = model_file(firstdiff, {"x": "2x704"}, [{"name": "s", "op": "softmax"}])
    report = reduce(firstdiff, firstdiff.capture("b.h5", model=model), fault="odd_tiles s 64")
    assert sizes(report) == {"batch": (1, None), "axis 1": (192, 191)}


def test_values_that_provoke_the_fault_stay_and_are_declared(firstdiff):
    x = np.random.default_rng(0).normal(size=(9, 50)).astype(np.float32)
    x[6, 31] = 77
    np.save(firstdiff.folder / "x.npy", x)
    layer = {"name": "sum", "op": "add", "weights": {"w": {"values": x[0].tolist()}}}
    model = model_file(firstdiff, {"x": {"file": "x.npy"}}, [layer])
    report = reduce(firstdiff, firstdiff.capture("b.h5", model=model), fault="large_input sum 50")
    assert report["reduction"]["private"] == [{"tensor": "x", "kind": "input", "left_out": False}]
    firstdiff.run("inspect", "small.h5", "--extract", "x", "-o", "left.npy")
    assert np.load(firstdiff.folder / "left.npy").tolist() == [[77]]


@pytest.mark.slow
def test_a_rare_value_is_not_taken_for_a_size(firstdiff):
    """Any 4,000 normal values have some above 3, and few do not."""
    model = model_file(firstdiff, {"x": {"shape": "40x100", "normal": [0, 1]}}, [{"op": "neg"}])
    bundle = firstdiff.capture("b.h5", model=model)
    layer = firstdiff.report("inspect", bundle)["layers"][0]["layer"]
    report = reduce(firstdiff, bundle, fault=f"large_input {layer} 3")
    assert sizes(report) == {"batch": (1, None), "axis 1": (1, None)}
    firstdiff.run("inspect", "small.h5", "--extract", "x", "-o", "left.npy")
    assert np.load(firstdiff.folder / "left.npy").item() > 3


@pytest.mark.parametrize(
    ("layer", "indices", "private"),
    [
        ({"op": "scatter_elements", "inputs": ["x", "i", "x"]}, [3, 1, 0, 2], ["i"]),
        ({"op": "gather", "inputs": ["x", "i"]}, [3], ["i"]),
        ({"op": "gather", "inputs": ["x", "i"]}, [3, 1, 0, 2], []),
    ],
)
def test_indices_get_no_recipe_that_races_or_tells_them(firstdiff, layer, indices, private):
    np.save(firstdiff.folder / "i.npy", np.array(indices))
    model = model_file(firstdiff, {"x": "4", "i": {"file": "i.npy"}}, [{"name": "l", **layer}])
    report = reduce(firstdiff, firstdiff.capture("b.h5", model=model), fault="element l 0")
    assert [values["tensor"] for values in report["reduction"]["private"]] == private


def test_a_layer_that_a_crashed_capture_never_reached_is_still_isolated(firstdiff, net):
    bundle = firstdiff.capture("b.h5", "--shape", "x=1x2x2x2", model=net, fault="abort relu1")
    assert names(reduce(firstdiff, bundle, fault="element conv2 0")) == ["conv2"]


@pytest.mark.parametrize("keep", ["full", pytest.param("digest", marks=pytest.mark.slow)])
def test_it_keeps_just_the_earlier_layers_that_provoke_the_fault(firstdiff, net, keep):
    bundle = firstdiff.capture("b.h5", "--keep", keep, model=net)
    fault = "element relu2 0 conv1 tanh1"
    assert names(reduce(firstdiff, bundle, fault=fault)) == ["conv1", "tanh1", "relu2"]
    again = firstdiff.report("compare", "small.h5", "--judge", "replay", fault=fault, status=1)
    assert again["first_divergence"]["layer"] == "relu2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "options", "verdict", "layers"),
    [
        ("abort conv2", [], "crashed", 1),
        ("unstable conv2", [], "unstable", 1),
        ("overrun conv2", [], "wrong", 1),
        ("tf32 conv2", [], "precision", 1),
        ("race conv2", ["--no-sync"], "unstable", 2),
        ("with_tf32 conv2", ["--precision", "tf32"], "wrong", 1),
    ],
)
def test_the_kind_of_fault_stays(firstdiff, net, fault, options, verdict, layers):
    bundle = firstdiff.capture("b.h5", "--shape", "x=2x2x4x4", model=net)
    report = reduce(firstdiff, bundle, *options, fault=fault)
    assert (report["verdict"], len(report["layers"])) == (verdict, layers)
    assert report["first_divergence"]["layer"] == "conv2"


def test_without_a_fault_nothing_is_written(firstdiff, net):
    bundle = firstdiff.capture("b.h5", model=net)
    assert "nothing to reduce" in firstdiff.run("reduce", bundle, "-o", "small.h5", status=125)
    assert firstdiff.files() == ["b.h5", "m.json"]


def test_a_fault_of_the_capture_alone_is_cut_out_and_not_shrunk(firstdiff, net):
    bundle = firstdiff.capture("b.h5", model=net, fault=BATCH)
    report = reduce(firstdiff, bundle)
    assert not report["reduction"]["checked"]
    assert any("not shrunk" in note for note in report["notes"])
    whole, cut = (firstdiff.report("compare", name, status=1) for name in (bundle, "small.h5"))
    assert names(cut) == ["conv2"]
    assert cut["first_divergence"] == whole["first_divergence"]


@pytest.mark.parametrize(
    ("keep", "layer", "kept"),
    [("full", "conv2", ["conv2"]), ("full", "2", ["relu1"]), ("digest", "2", ["conv1", "relu1"])],
)
def test_a_layer_is_cut_without_running(firstdiff, net, keep, layer, kept):
    bundle = firstdiff.capture("b.h5", "--keep", keep, model=net)
    report = reduce(firstdiff, bundle, "--layer", layer, fault="no_stack")
    assert names(report) == kept
    assert report["reduction"]["private"] == []
    assert firstdiff.report("compare", "small.h5")["verdict"] == "identical"


def test_what_was_computed_from_real_values_is_private(firstdiff, net):
    np.save(firstdiff.folder / "x.npy", np.ones((1, 2, 4, 4), np.float32))
    bundle = firstdiff.capture("b.h5", "--input", "x=x.npy", model=net)
    said = firstdiff.run("reduce", bundle, "-o", "small.h5", "--layer", "conv2")
    assert "Private data: the real values of 1 input ('tanh1_out') are inside" in said


def test_bad_usage_harms_nothing(firstdiff, net):
    bundle = firstdiff.capture("b.h5", model=net)
    before = (firstdiff.folder / bundle).read_bytes()
    for words, message in [
        (["-o", "s.h5", "--layer", "conv3"], "did you mean"),
        (["-o", "s.h5", "--layer", "0"], "among its 5 layers"),
        (["-o", "s.h5", "--layer", "1", "--repeat", "2"], "nothing is run with --layer"),
        (["-o", bundle, "--force"], "named twice"),
        (["-o", "m.json"], "--force"),
    ]:
        assert message in firstdiff.run("reduce", bundle, *words, status=2)
    assert firstdiff.files() == ["b.h5", "m.json"]
    assert (firstdiff.folder / bundle).read_bytes() == before
