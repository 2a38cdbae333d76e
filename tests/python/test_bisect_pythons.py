"""firstdiff bisect over Pythons. Each is this PyTorch under another version number."""

import sys
from pathlib import Path

import torch

import firstdiff

FAULTS = Path(__file__).with_name("faulty_torch") / "sitecustomize.py"


def make_python(version, faulty):
    folder = Path(version).resolve()
    folder.mkdir()
    start = FAULTS.read_text() if faulty else "import torch\n"
    (folder / "sitecustomize.py").write_text(f"{start}torch.__version__ = {version!r}\n")
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{folder}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    return f"{version}/python"


def test_pytorch_itself_can_be_the_culprit(program, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_CACHE", "cache")
    x = torch.rand(4)
    with firstdiff.record("b.h5"):
        (x / 2).erfinv().sum()
    new, old = make_python("2.10.0", faulty=True), make_python("2.9.1", faulty=False)
    report = program.report("bisect", "b.h5", new, "/bin/false", old)
    assert (report["last_good"], report["first_bad"], report["layer"]) == (old, new, "erfinv")
    assert report["culprits"] == ["PyTorch"]
    assert [stack["result"] for stack in report["stacks"]] == ["good", "bad", "skipped"]
    assert report["stacks"][1]["index"] == [1]


def test_a_matrix_takes_the_same_pythons(program):
    x = torch.rand(4)
    with firstdiff.record("b.h5"):
        (x / 2).erfinv().sum()
    faulty = make_python("2.10.0", faulty=True)
    report = program.report("matrix", "b.h5", faulty, "/bin/false", status=1)
    assert [cell["result"] for cell in report["cells"]] == ["bad", "skipped"]
    assert report["cells"][0]["versions"]["PyTorch"] == "2.10.0"
