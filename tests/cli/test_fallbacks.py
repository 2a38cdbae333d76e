"""A replay that is not the bundle's own case passes only if it was asked for."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from model_tools import PROGRAM, ROOT
from strict_stacks import needs_cuda

FROM_GPU = Path(__file__).with_name("bundles") / "v1_from_gpu.h5"
AUTO = ("--device", "auto")


@pytest.fixture(autouse=True)
def bare_machine(firstdiff, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("FIRSTDIFF_PYTHON", raising=False)


def test_each_stand_in_takes_its_flag(firstdiff):
    assert "give --native" in firstdiff.run("compare", FROM_GPU, *AUTO, status=125)
    assert "give --native" in firstdiff.run("compare", FROM_GPU, "--device", "cpu", status=125)
    report = firstdiff.report("compare", FROM_GPU, "--native", *AUTO, status=125)
    assert report["verdict"] == "incomplete"
    assert any("--device cpu" in note for note in report["notes"])
    firstdiff.run("compare", FROM_GPU, "--native", "--device", "cpu")


@pytest.mark.slow
def test_the_named_python_comes_first_and_needs_a_gpu(firstdiff, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_PYTHON", sys.executable)
    assert "sees no GPU; --device cpu" in firstdiff.run("compare", FROM_GPU, *AUTO, status=125)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert "(FIRSTDIFF_PYTHON)" in firstdiff.run("compare", FROM_GPU, "--device", "cpu")
    monkeypatch.setenv("FIRSTDIFF_PYTHON", "/bin/false")
    assert "python3 on the path" in firstdiff.run("compare", FROM_GPU, "--device", "cpu")


def test_the_other_commands_do_not_pass_without_pytorch(firstdiff):
    assert "give --native" in firstdiff.run("reduce", FROM_GPU, "-o", "s.h5", status=125)
    assert "give --native" in firstdiff.run("pack", FROM_GPU, "-o", "r.zip", status=125)
    with zipfile.ZipFile(firstdiff.folder / "r.zip") as archive:
        page = archive.read("report.html").decode()
    assert "<title>firstdiff capture: rounding" in page and "the replay stopped" in page
    assert firstdiff.files() == ["r.zip"]
    cells = firstdiff.report("matrix", FROM_GPU, "--device", "cpu", status=125)["cells"]
    stacks = firstdiff.report("bisect", FROM_GPU, "cudnn=9.1", ".", status=125)["stacks"]
    assert ["give --native" in each["note"] for each in cells + stacks] == [True] * 3


@needs_cuda
def test_a_native_bundle_from_a_gpu_needs_one(firstdiff, cards, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    model = firstdiff.samples / "tiny_linear.json"
    firstdiff.capture("b.h5", "--device", "cuda:0", *cards(megabytes=64), model=model)
    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "--device cpu" in firstdiff.run("compare", "b.h5", *AUTO, status=125)
    firstdiff.run("compare", "b.h5", "--device", "cpu")


@pytest.mark.slow
def test_the_package_replays_under_its_own_python(firstdiff):
    words = [sys.executable, "-m", "firstdiff", "compare", FROM_GPU, "--device", "cpu"]
    environment = os.environ | {"FIRSTDIFF": str(PROGRAM), "PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run([*words, "--json", "-"], env=environment, capture_output=True, check=True)
    layers = json.loads(done.stdout)["layers"]
    assert {layer["replay"]["library"] for layer in layers} == {"PyTorch"}
    assert "FIRSTDIFF_PYTHON" in firstdiff.run("compare", "--help")
