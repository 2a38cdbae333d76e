"""What must not get into a bundle, a report or a zip."""

import json
import zipfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import onnx
import pytest
from model_tools import extract
from onnx import TensorProto, helper, numpy_helper
from stack_tools import make_stack
from strict_stacks import needs_cuda

PRIVATE = Path(__file__).with_name("bundles") / "v1_private.h5"
SECRET = np.float32([31337, 4242, 777])


def words_in(bundle):
    """Its text as it is stored, since firstdiff's own reading would hide what it can."""
    found = []

    def take(_, item):
        found.extend(str(value) for value in item.attrs.values())
        if isinstance(item, h5py.Dataset) and item.dtype == np.uint8:
            found.append(item[:].tobytes().decode(errors="replace"))

    with h5py.File(bundle) as file:
        file.visititems(take)
    return "\n".join(found)


def save_onnx(path, nodes, outputs, initializers=(), given="x"):
    values = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in (given, *outputs)
    ]
    graph = helper.make_graph(nodes, "g", values[:1], values[1:], initializers)
    path.write_bytes(helper.make_model(graph).SerializeToString())


def external(name, location):
    tensor = numpy_helper.from_array(SECRET, name)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def json_model(firstdiff, file, **more):
    (firstdiff.folder / "theirs").mkdir(exist_ok=True)
    model = {
        "inputs": {"x": "3"},
        "weights": {"w": {"file": file}},
        "layers": [{"name": "y", "op": "add", "inputs": ["x", "w"]}],
    }
    (firstdiff.folder / "theirs/m.json").write_text(json.dumps(model | more))
    return "theirs/m.json"


@needs_cuda
def test_only_numerical_variables_keep_their_values(firstdiff, cards, monkeypatch):
    kept = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "CUDA_MODULE_LOADING": "LAZY"}
    hidden = {
        "NVIDIA_PAT": "hunter2",
        "CUDA_MIRROR": "https://ci:hunter2@example.org",
        "NVIDIA_PIN": "271828",
        "NVIDIA_TF32_OVERRIDE": "0 hunter2",
    }
    for name, value in (kept | hidden).items():
        monkeypatch.setenv(name, value)
    words = ("capture", firstdiff.samples / "tiny_linear.json", "-o", "b.h5", "--device", "cuda:0")
    variables = firstdiff.report(*words, *cards(megabytes=64))["stacks"]["capture"]["environment"]
    assert variables.items() >= (kept | dict.fromkeys(hidden, "(set)")).items()
    assert "hunter2" not in words_in(firstdiff.folder / "b.h5")


def test_a_bundle_with_secrets_does_not_pass_them_on(firstdiff):
    """bundles/record_private.py"""
    assert words_in(PRIVATE).count("hunter2") == 3
    reports = ("--json", "r.json", "--markdown", "r.md", "--html", "r.html")
    texts = [
        firstdiff.run("inspect", PRIVATE),
        firstdiff.run("compare", PRIVATE, "--native", *reports, status=125),
        firstdiff.run("reduce", PRIVATE, "-o", "small.h5", "--layer", "2"),
        firstdiff.run("pack", PRIVATE, "-o", "r.zip", "--no-replay"),
    ]
    zipfile.ZipFile(firstdiff.folder / "r.zip").extractall(firstdiff.folder)
    for file in firstdiff.folder.iterdir():
        if file.suffix != ".zip":
            texts.append(words_in(file) if file.suffix == ".h5" else file.read_text("latin-1"))
    assert [text for text in texts if "hunter2" in text or "somebody" in text] == []
    assert ":4096:8" in words_in(firstdiff.folder / "bundle.h5")


def test_a_merge_does_not_pass_on_the_variables_of_a_result(firstdiff):
    firstdiff.capture("b.h5", model=firstdiff.samples / "tiny_linear.json")
    result = firstdiff.report("matrix", "b.h5", "--device", "cpu")
    result["cells"][0]["variables"] = ["NVIDIA_PAT=hunter2", "NVIDIA_TF32_OVERRIDE=0"]
    (firstdiff.folder / "r.json").write_text(json.dumps(result))
    merged = firstdiff.report("matrix", "--merge", "r.json")
    assert merged["cells"][0]["variables"] == ["NVIDIA_PAT=(set)", "NVIDIA_TF32_OVERRIDE=0"]


def test_names_lose_their_homes_and_users(firstdiff, monkeypatch):
    monkeypatch.setenv("USER", "jdoe")
    names = ["/home/ann/a", "/home/bob/a", "/scratch/jdoe/a", r"C:\Users\ann\a", "/users/Gather"]
    tensors = ["/home/ann/x", *(f"{name}:0" for name in names)]
    nodes = [
        helper.make_node("Neg", [tensors[i]], [tensors[i + 1]], name)
        for i, name in enumerate(names)
    ]
    save_onnx(firstdiff.folder / "JDoe final v2.onnx", nodes, tensors[-1:], given=tensors[0])
    np.save(firstdiff.folder / "x.npy", SECRET.astype("f8"))
    firstdiff.capture("b.h5", "--input", "/home/ann/x=x.npy", model="JDoe final v2.onnx")
    stored = words_in(firstdiff.folder / "b.h5").lower()
    assert [word for word in ("/ann", "\\ann", "/bob", "jdoe") if word in stored] == []
    layers = [row["layer"] for row in firstdiff.report("compare", "b.h5")["layers"]]
    assert (len(set(layers)), layers[0], layers[-1]) == (5, "/home/<user>/a", "/users/Gather")
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "/users/Gather:0"), -SECRET)


@pytest.mark.parametrize("file", ["../w.npy", "{}/w.npy", "link.npy", ".cache/w.npy", "links"])
def test_a_json_model_reads_only_its_own_folder(firstdiff, file):
    model = json_model(firstdiff, file.format(firstdiff.folder))
    theirs = firstdiff.folder / "theirs"
    for folder in (".cache", "links"):
        (theirs / folder).mkdir()
    for path in (firstdiff.folder / "w.npy", theirs / ".cache/w.npy"):
        np.save(path, SECRET)
    for link in ("link.npy", "links/w.npy"):
        (theirs / link).symlink_to(firstdiff.folder / "w.npy")
    assert "will not be read" in firstdiff.run("capture", model, "-o", "b.h5", status=2)
    firstdiff.capture("b.h5", "--input", "w=w.npy", model=model)
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "w"), SECRET)


@pytest.mark.parametrize("file", ["data/w.npy", "./data/../data/w.npy", "{}/theirs/data/w.npy"])
def test_a_file_beside_the_model_is_read_and_named(firstdiff, file):
    model = json_model(firstdiff, file.format(firstdiff.folder))
    (firstdiff.folder / "theirs/data").mkdir()
    np.save(firstdiff.folder / "theirs/data/w.npy", SECRET)
    assert "from files in its folder: data/w.npy" in firstdiff.run("capture", model, "-o", "b.h5")
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "w"), SECRET)


def test_onnx_reads_no_hidden_file(firstdiff):
    (firstdiff.folder / ".ssh").mkdir()
    SECRET.tofile(firstdiff.folder / ".ssh/id")
    node = helper.make_node("Add", ["x", "w"], ["y"])
    save_onnx(firstdiff.folder / "m.onnx", [node], ["y"], [external("w", ".ssh/id")])
    assert "will not be read" in firstdiff.run("capture", "m.onnx", "-o", "b.h5", status=2)


@pytest.mark.parametrize("kind", ["json", "json output", "onnx output"])
def test_a_file_that_no_layer_reads_stays_out(firstdiff, kind):
    if kind == "onnx output":
        SECRET.tofile(firstdiff.folder / "notes")
        model = firstdiff.folder / "m.onnx"
        node = helper.make_node("Neg", ["x"], ["y_out"])
        save_onnx(model, [node], ["w", "y_out"], [external("w", "notes")])
    else:
        outputs = {"outputs": ["w", "y_out"]} if kind == "json output" else {}
        model = json_model(firstdiff, "w.npy", layers=[{"name": "y", "op": "neg"}], **outputs)
        np.save(firstdiff.folder / "theirs/w.npy", SECRET)
    assert "'w' was left out" in firstdiff.run("capture", model, "-o", "b.h5")
    bundle = firstdiff.folder / "b.h5"
    assert "no tensor called" in firstdiff.run(
        "inspect", bundle, "--extract", "w", "-o", "w.npy", status=2
    )
    np.testing.assert_array_equal(extract(bundle, "y_out"), -extract(bundle, "x"))


def layer_names(firstdiff, names):
    """As a bundle of ONNX nodes with these names has them."""
    tensors = ["x", *(f"t{i}" for i in range(len(names)))]
    nodes = [
        helper.make_node("Neg", [tensors[i]], [tensors[i + 1]], name)
        for i, name in enumerate(names)
    ]
    save_onnx(firstdiff.folder / "m.onnx", nodes, tensors[-1:])
    firstdiff.capture("b.h5", model="m.onnx")
    return [row["layer"] for row in firstdiff.report("check", "b.h5")["layers"]]


def test_other_spellings_of_a_path_in_a_name(firstdiff, monkeypatch):
    monkeypatch.setenv("USER", "jdoe")
    hidden = {
        "_home_jdoe_proj_model.py:12": "_home_<user>_proj_model.py:12",
        "_home_ann_proj_model.py:13": "_home_<user>_proj_model.py:13",
        "jdoe_train.py:12": "<user>_train.py:12",
        r"C:\users\ann\a": r"C:\users\<user>\a",
        "m./nfs/u/jdoe/ckpt/addmm": "m./nfs/u/<user>/ckpt/addmm",
    }
    assert layer_names(firstdiff, list(hidden)) == list(hidden.values())


@pytest.mark.parametrize("user", ["max", "sum", "test", "model", "root", "user"])
def test_modules_and_operators_keep_their_names(firstdiff, monkeypatch, user):
    monkeypatch.setenv("USER", user)
    monkeypatch.setenv("HOME", "/root" if user == "root" else f"/home/{user}")
    forms = ["1/{}_pool2d", "{}/addmm", "a.{}.0/backward/mm", "/{}/Add", "/net/{}/Add", "{}"]
    names = [form.format(user) for form in forms] + ["is_home_team_add"]
    assert layer_names(firstdiff, names) == names
    firstdiff.run("reduce", "b.h5", "-o", "small.h5", "--layer", names[0])


@pytest.fixture
def home(firstdiff, monkeypatch):
    folder = firstdiff.folder / "people/jdoe"
    folder.mkdir(parents=True)
    monkeypatch.setenv("USER", "jdoe")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    return folder


@pytest.mark.parametrize(("command", "status"), [("bisect", 0), ("matrix", 1)])
def test_only_the_markdown_hides_the_names_of_stacks(firstdiff, home, command, status):
    firstdiff.capture("b.h5")
    make_stack(firstdiff.folder / "jdoe-old", "9.1.0")
    typed = ["jdoe-old", str(make_stack(home / "new", "9.2.0"))]
    words = (command, "b.h5", *typed, "--markdown", "r.md", "--json", "r.json")
    text = firstdiff.run(*words, fault="cuDNN 9.2.*:element conv2 70", status=status)
    markdown = (firstdiff.folder / "r.md").read_text()
    assert ("jdoe" in markdown, "~/new" in markdown, "<user>-old" in markdown) == (
        False,
        True,
        True,
    )
    report = (firstdiff.folder / "r.json").read_text()
    assert [name for name in typed if name not in text or f'"{name}"' not in report] == []


def test_a_merged_markdown_names_nodes_but_no_homes(firstdiff, home):
    firstdiff.capture("b.h5", model=firstdiff.samples / "tiny_linear.json")
    result = firstdiff.report("matrix", "b.h5", "--device", "cpu")
    good = result["cells"][0] | {"stack": "/home/ann/env"}
    bad = good | {"stack": "/home/bob/env", "result": "bad", "verdict": "crashed", "layer": "y"}
    result["cells"] = [good, bad | {"note": f"no {home}/lib"}]
    (home / "r.json").write_text(json.dumps(result))
    words = ("matrix", "--merge", home / "r.json", home / "lost.json", "--markdown", "-")
    markdown = firstdiff.run(*words, status=1)
    assert [word for word in ("jdoe", "/ann", "/bob") if word in markdown] == []
    # Two stacks that became one would be a fault that comes and goes.
    kept = (good["node"], "~/lost.json", "Next: firstdiff bisect")
    assert [word for word in kept if word not in markdown] == []
