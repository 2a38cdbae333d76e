"""No output replaces an input, another output or a bundle."""

import json
import shutil

import numpy as np
import pytest


def contents(firstdiff):
    return {file: file.read_bytes() for file in firstdiff.folder.rglob("*") if file.is_file()}


def assert_refused(firstdiff, *words, saying):
    before = contents(firstdiff)
    assert saying in firstdiff.run(*words, status=2)
    assert contents(firstdiff) == before


@pytest.fixture
def bundles(firstdiff):
    firstdiff.capture("a.h5", model=firstdiff.samples / "tiny_linear.json")
    shutil.copy(firstdiff.folder / "a.h5", firstdiff.folder / "b.h5")


@pytest.mark.parametrize(
    "words",
    [
        "compare --json a.h5 b.h5",
        "compare --html a.h5 b.h5",
        "compare --markdown link b.h5",
        "compare --json packed b.h5",
        "check --json x.npy b.h5",
        "inspect --json a.h5 b.h5",
        "reduce --json a.h5 b.h5 -o small.h5",
        "pack --markdown a.h5 b.h5 -o b.zip --force",
        "bisect --json a.h5 b.h5 cudnn=9.1 cudnn=9.2 --dry-run",
        "matrix --json a.h5 b.h5",
        "stacks --json a.h5 .",
        "doctor --json a.h5",
    ],
)
def test_a_report_replaces_no_data(firstdiff, bundles, words):
    firstdiff.run("pack", "a.h5", "-o", "packed")
    (firstdiff.folder / "link").symlink_to("a.h5")
    np.save(firstdiff.folder / "x.npy", np.ones(3))
    assert_refused(firstdiff, *words.split(), saying="would replace a bundle or other data")


def test_a_report_replaces_an_earlier_one(firstdiff, bundles):
    for command in ("check", "compare"):
        firstdiff.run(command, "a.h5", "--json", "r.json", "--html", "r.html", "--markdown", "r.md")
        assert json.loads((firstdiff.folder / "r.json").read_text())["command"] == command


@pytest.mark.parametrize(
    ("name", "words", "kind"),
    [
        ("a.json", "doctor --json a.json", "JSON model"),
        ("a.json", "capture --json a.json b.json -o q.h5", "JSON model"),
        ("broken", "check --markdown broken a.h5", "JSON model"),
        ("train.py", "check --html train.py a.h5", "script"),
        ("job", "check --json job a.h5", "script"),
    ],
)
def test_a_report_replaces_no_model_or_script(firstdiff, bundles, name, words, kind):
    texts = {
        "a.json": firstdiff.model.read_text(),
        "broken": '{"inputs": {"schema": "3"},' + " " * 5000 + '"layers": [',
        "train.py": "import torch\n",
        "job": "#!/bin/sh\n",
    }
    (firstdiff.folder / name).write_text(texts[name])
    shutil.copy(firstdiff.model, firstdiff.folder / "b.json")
    assert_refused(firstdiff, *words.split(), saying=f"would replace a {kind}")


@pytest.mark.parametrize("text", ["", "about the layers\n", "{}", '{"layers": [], "schema":1}'])
def test_a_report_replaces_scratch_text(firstdiff, bundles, text):
    (firstdiff.folder / "r.json").write_text(text)
    firstdiff.run("check", "a.h5", "--json", "r.json")
    assert json.loads((firstdiff.folder / "r.json").read_text())["command"] == "check"


def test_a_link_to_a_bundle_that_is_yet_to_be_written(firstdiff):
    (firstdiff.folder / "link").symlink_to("new.h5")
    words = ("capture", firstdiff.model, "-o", "new.h5", "--json", "link")
    assert_refused(firstdiff, *words, saying="named twice")


@pytest.mark.parametrize(
    "words", ["-o w.npy --force", "-o arrays/../arrays/x.npy --force --input x=arrays"]
)
def test_force_replaces_no_file_that_the_model_needs(firstdiff, words):
    (firstdiff.folder / "arrays").mkdir()
    for name in ("w.npy", "arrays/x.npy"):
        np.save(firstdiff.folder / name, np.ones(3, "f4"))
    layer = {"op": "add", "weights": {"w": {"file": "w.npy"}}}
    (firstdiff.folder / "m.json").write_text(json.dumps({"inputs": {"x": "3"}, "layers": [layer]}))
    assert_refused(firstdiff, "capture", "m.json", *words.split(), saying="named twice")


def test_a_report_replaces_no_probe(firstdiff):
    shutil.copy(firstdiff.model, firstdiff.folder / "probe.json")
    assert_refused(firstdiff, "doctor", "--probes", ".", "--json", "probe.json", saying="twice")


def test_a_merge_replaces_a_merge_but_no_result(firstdiff, bundles):
    for name in ("1.json", "2.json"):
        firstdiff.run("matrix", "a.h5", "--device", "cpu", "--json", name)
    words = ("matrix", "--merge", "--json")
    assert_refused(firstdiff, *words, "1.json", "2.json", saying="the result of a replay")
    for _ in range(2):
        firstdiff.run(*words, "all.json", "1.json", "2.json")
