"""Runs the program on models, for the tests of the importers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FIRSTDIFF", ROOT / "build" / "firstdiff")).resolve()


def run(*arguments, status=0):
    """Returns what the program printed: its errors if `status` is 2, otherwise its output."""
    command = [str(word) for word in (PROGRAM, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, f"exit {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stderr if status == 2 else result.stdout


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--device", "cpu", "--json", "-", status=status))


def capture(model, bundle, *options, status=0):
    arguments = ("capture", model, "-o", bundle, "--force", "--device", "cpu")
    return run(*arguments, *options, status=status)


def extract(bundle, tensor):
    file = bundle.with_suffix(".extracted.npy")
    file.unlink(missing_ok=True)
    run("inspect", bundle, "--extract", tensor, "-o", file)
    return np.load(file)


def input_options(folder, arrays):
    """Saves the arrays, and returns the --input options that name them."""
    options = []
    for index, (name, array) in enumerate(arrays.items()):
        np.save(folder / f"input{index}.npy", array)
        options += ["--input", f"{name}={folder}/input{index}.npy"]
    return options
