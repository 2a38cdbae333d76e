"""pytest --firstdiff, and the fixture firstdiff_snapshot. Each run of pytest has many cases, since
it takes seconds to import PyTorch."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

import firstdiff

HERE = Path(__file__).parent
PROJECT = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]
(PLUGIN,) = PROJECT["entry-points"]["pytest11"].values()

CONFTEST = """
import pytest

@pytest.fixture
def faulty():
    from planted_faults import Planted
    with Planted("addmm", lambda result: result[1, 2].add_(1)):
        yield
"""

WATCHED = """
import unittest, pytest

def product():
    import torch
    return torch.addmm(torch.ones(4), torch.ones(3, 5), torch.ones(5, 4))

def make_nan():
    return (-product()).sqrt().sum()

def test_without_torch(): pass
def test_healthy(): product()
def test_fault(faulty): product()
def test_nan(): make_nan()
def test_own_failure(): assert make_nan() == 0, "its own words"
def test_skip_after_fault(faulty): product(), pytest.skip()

@pytest.mark.no_firstdiff
def test_opted_out(): make_nan()

@pytest.mark.xfail(strict=True)
def test_expected(faulty): product()

class TestCase(unittest.TestCase):
    def test_unittest(self): make_nan()
"""

# AFTER is set in the runs that follow the first update.
SNAPSHOTS = """
import os, pytest, torch
from safetensors.torch import save_file

AFTER = "AFTER" in os.environ
X = torch.linspace(-1, 1, 768).reshape(3, 256)

def make_model(eps=1e-5):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.LayerNorm(256, eps))

def run(snapshot, x=X, eps=1e-5, **options):
    model = make_model(eps)
    with snapshot(model, **options):
        model(x)

@pytest.mark.parametrize("id", ["../a", ".._a", "é *", "x" * 300 + "1", "x" * 300 + "2"])
def test_ids(firstdiff_snapshot, id):
    run(firstdiff_snapshot, X * sum(map(ord, id)))

def test_blocks(firstdiff_snapshot):
    for scale, name in enumerate([None, None, "a/b"]):
        run(firstdiff_snapshot, X + scale, name=name)

class TestOther:
    def test_blocks(self, firstdiff_snapshot):
        run(firstdiff_snapshot, -X)

def test_weights(firstdiff_snapshot, tmp_path):
    save_file(make_model().state_dict(), tmp_path / "w.safetensors")
    run(firstdiff_snapshot, weights=tmp_path / "w.safetensors")

def test_rounding(firstdiff_snapshot):
    logits = torch.tensor([[1, 1.001, 0.5]], dtype=torch.bfloat16 if AFTER else torch.float32)
    with firstdiff_snapshot():
        (logits * 2).argmax(-1).item()

def test_epsilon(firstdiff_snapshot):
    run(firstdiff_snapshot, eps=0.1 if AFTER else 1e-5)

def test_fault(firstdiff_snapshot, request):
    if AFTER: request.getfixturevalue("faulty")
    run(firstdiff_snapshot)

def test_nan(firstdiff_snapshot):
    with firstdiff_snapshot():
        (X + (0 if AFTER else 2)).sqrt().sum()

def test_unseen_work(firstdiff_snapshot):
    with firstdiff_snapshot():
        y = X + 1
        if AFTER: y.numpy()[0] = 5
        y.sum()

def test_raises(firstdiff_snapshot):
    with firstdiff_snapshot():
        X + 1
        if AFTER: raise OSError("its own words")

def test_later_assertion(firstdiff_snapshot):
    run(firstdiff_snapshot, X + AFTER)
    assert not AFTER

if AFTER:
    def test_new(firstdiff_snapshot): run(firstdiff_snapshot)
    def test_without_with(firstdiff_snapshot): firstdiff_snapshot()
    def test_no_operator(firstdiff_snapshot):
        with firstdiff_snapshot(): pass
"""

SAME_NAME = """
import torch

def test_blocks(firstdiff_snapshot):
    with firstdiff_snapshot():
        torch.ones(3).exp()
"""


class Run:
    """`failures` has the text of each test that failed, by its name."""

    def __init__(self, folder, *words, **variables):
        path = os.pathsep.join([str(Path(firstdiff.__file__).parents[1]), str(HERE)])
        done = subprocess.run(
            [
                *[sys.executable, "-m", "pytest", "-p", PLUGIN, "--strict-markers", "-Werror"],
                *["--junitxml=results.xml", f"--basetemp={folder}/temporary", *words],
            ],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": path, **variables},
            capture_output=True,
            text=True,
        )
        self.status, self.output = done.returncode, done.stdout + done.stderr
        assert self.status in (0, 1), self.output
        self.failures = {
            case.get("name"): result.text
            for case in ElementTree.parse(folder / "results.xml").iter("testcase")
            for result in case
            if result.tag in ("failure", "error")
        }

    def kept(self, test):
        return Path(re.search("is kept: (.*)", self.failures[test])[1])


def make_project(folder, **files):
    for name, text in {"conftest": CONFTEST, **files}.items():
        (folder / f"{name}.py").write_text(text)


def snapshots_in(folder):
    root = folder / "__firstdiff__"
    return {str(it.relative_to(root)): it.read_bytes() for it in root.rglob("*") if it.is_file()}


def test_the_flag_fails_the_tests_with_a_finding(tmp_path):
    make_project(tmp_path, test_watched=WATCHED)
    run = Run(tmp_path, "--firstdiff", "--firstdiff-dir=kept", "--numprocesses=1")
    failed = {"fault", "nan", "own_failure", "skip_after_fault", "unittest"}
    assert set(run.failures) == {f"test_{it}" for it in failed}, run.output
    assert "First divergence" in run.failures["test_fault"]
    assert firstdiff.check(run.kept("test_fault"), device="cpu").first_divergence.index == [1, 2]
    assert list(firstdiff.open(run.kept("test_nan"))) == ["sqrt"]
    assert "its own words" in run.failures["test_own_failure"]
    assert re.search(r"its own words.*?- firstdiff -.*?First NaN", run.output, re.DOTALL)
    assert "Tests watched: 7. Tests with no operator to watch: 1." in run.output
    assert "Not judged in test_watched.py::test_without_torch: everything" in run.output
    assert len(list((tmp_path / "kept").iterdir())) == len(failed) + 1  # One is expected to fail.


def test_nothing_is_imported_without_need(tmp_path):
    test = """
import os, sys
def test_modules():
    assert "torch" not in sys.modules
    if "FLAG" not in os.environ:
        ours = {it for it in sys.modules if it.startswith("firstdiff")}
        assert ours == {"firstdiff", "firstdiff.pytest_plugin"}
"""
    make_project(tmp_path, test_imports=test)
    assert Run(tmp_path).status == 0
    run = Run(tmp_path, "--firstdiff", FLAG="")
    assert run.status == 0
    assert "Tests watched: 0." in run.output


@pytest.mark.slow
def test_snapshots_are_written_compared_and_never_spoiled(tmp_path):
    make_project(tmp_path, test_model=SNAPSHOTS, test_same_name=SAME_NAME)
    first = Run(tmp_path, "--firstdiff-update")
    assert first.status == 0, first.output
    stored = snapshots_in(tmp_path)
    assert len(stored) == first.output.count("\nwrote ") == 18
    assert len(stored["test_model/test_weights.h5"]) < len(stored["test_model/test_fault.h5"]) / 4
    assert list(tmp_path.glob("temporary/firstdiff/*")) == []

    changed = {"epsilon", "fault", "nan", "unseen_work", "raises", "later_assertion"}
    changed |= {"new", "without_with", "no_operator"}
    gate = Run(tmp_path, "--firstdiff", AFTER="")
    assert set(gate.failures) == {f"test_{it}" for it in changed}, gate.output
    assert "there is no snapshot" in gate.failures["test_new"]
    assert "without `with`" in gate.failures["test_without_with"]
    assert "its own words" in gate.failures["test_raises"]
    assert "module 1" in gate.failures["test_epsilon"]
    assert "test_rounding: 'argmax' now gives 0 instead of 1" in gate.output
    assert "0/addmm" in gate.failures["test_fault"]
    assert firstdiff.open(gate.kept("test_epsilon")).info.keep == "full"
    assert list(tmp_path.glob("temporary/firstdiff/test_ids*")) == []
    assert snapshots_in(tmp_path) == stored

    update = Run(tmp_path, "--firstdiff-update", "-k", " or ".join(changed), AFTER="")
    assert set(update.failures) == {f"test_{it}" for it in changed - {"epsilon", "new"}}
    assert "this run is incomplete" in update.failures["test_unseen_work"]
    assert "this run makes a NaN" in update.failures["test_nan"]
    updated = snapshots_in(tmp_path)
    differing = {name for name in {*stored, *updated} if stored.get(name) != updated.get(name)}
    assert differing == {"test_model/test_epsilon.h5", "test_model/test_new.h5"}
