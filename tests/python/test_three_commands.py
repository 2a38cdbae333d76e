"""From a failing script to a zip, by typing what each command prints last."""

import os
import shlex
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import firstdiff
from firstdiff.base.errors import with_short_error
from firstdiff.base.program import find_program

FAULTY_TORCH = Path(__file__).with_name("faulty_torch")
START = "import torch\nx = torch.nn.Linear(4, 3)(torch.ones(2, 4)).sigmoid().detach()\n"

# Each has the script's last line, the commands that follow `record`, and what repro.py then does.
FAILURES = {
    "wrong": ("print(x.erfinv().sum())", ["reduce", "pack"], 1, "WRONG: erfinv"),
    "nan": ("print((x - 2).sqrt().sum())", ["pack"], 1, "NOT FINITE: sqrt gives nan at [0, 0]"),
    "error": ("x.index_select(0, torch.tensor([7]))", ["pack"], 2, "index out of range"),
    "crash": ("x.cosh()", ["reduce", "pack"], -6, "PyTorch"),
}


def run(*words):
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def python(*words):
    return run(sys.executable, *words)


@pytest.mark.parametrize("failure", FAILURES)
def test_each_command_leads_to_the_next(program, monkeypatch, failure):
    line, commands, status, words = FAILURES[failure]
    Path("script.py").write_text(START + line)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("FIRSTDIFF_PYTHON", sys.executable)
    if "reduce" in commands:
        monkeypatch.setenv("PYTHONPATH", f"{FAULTY_TORCH}:{os.environ.get('PYTHONPATH', '')}")
    output = python("-m", "firstdiff", "record", "-o", "a bug.h5", "script.py").stdout
    for command in commands:
        typed = shlex.split(output.splitlines()[-1])
        assert typed[:3] == ["Next:", "firstdiff", command], output
        done = run(find_program(), *typed[2:])
        output = done.stdout
        assert done.returncode == 0, output
        assert "opaque" not in output and "uint8" not in output
    assert output.splitlines()[-1].startswith("Next: attach the zip")

    with zipfile.ZipFile(typed[-1]) as archive:
        archive.extractall("issue")
    assert Path("issue/report.html").read_text().startswith("<!DOCTYPE html>")
    done = python("issue/repro.py")
    assert done.returncode == status, done.stdout
    assert words in done.stdout


def test_an_error_is_cut_to_its_first_sentence(program):
    whole = "it broke, e.g. here. Please report a bug."
    Path("script.py").write_text(f"{START}raise RuntimeError({whole!r})")
    output = python("-m", "firstdiff", "record", "-o", "b.h5", "script.py").stdout
    note = f"the script raised RuntimeError: {whole}"
    short = "the script raised RuntimeError: it broke, e.g. here. [--json has the rest]"
    assert f"Note: {short}\n" in output
    assert with_short_error(note) == short
    report = program.report("pack", "b.h5", "-o", "b.zip", "--no-replay")
    assert note in report["notes"]
    assert "no layer is known to be wrong" in report["pack"]["left_out"][0]


def test_a_python_without_pytorch_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(firstdiff.__file__).parents[1]))
    venv.create(tmp_path / "other")
    Path("script.py").write_text(START)
    done = run("other/bin/python", "-m", "firstdiff", "record", "-o", "bug.h5", "script.py")
    assert done.returncode == 1
    assert "other/bin/python, which has no PyTorch" in done.stdout.splitlines()[-1]
