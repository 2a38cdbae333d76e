"""What a script must not get into its recording, or into the zip of that."""

import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest

SCRIPT = """
import os, torch
x = torch.from_file(os.path.expanduser("~/data.bin"), size=4)
model = torch.nn.ModuleDict({"/home/jdoe/ckpt": torch.nn.Linear(4, 4)})
model.forward = lambda x: model["/home/jdoe/ckpt"](x)
y = model(x).detach()
y.numpy()[0] = 5
y.scatter_reduce(0, torch.tensor([0, 0]), y * 2, "sum")
open("jdoe_model.pt")
"""


def stored_text(file):
    """As it is stored, since firstdiff's own reading would hide what it can."""
    if file.suffix != ".h5":
        return file.read_text("latin-1")
    found = []

    def take(name, item):
        found.extend([name, *map(str, item.attrs.values())])
        if isinstance(item, h5py.Dataset) and item.dtype == np.uint8:
            found.append(item[:].tobytes().decode(errors="replace"))

    with h5py.File(file) as opened:
        opened.visititems(take)
    return "\n".join(found)


@pytest.fixture
def recorded(program, monkeypatch):
    home = Path("people/jdoe").resolve()
    home.mkdir(parents=True)
    np.ones(4, "f4").tofile(home / "data.bin")
    Path("jdoe_train.py").write_text(SCRIPT)
    private = {
        "HOME": str(home),
        "USER": "jdoe",
        "LOGNAME": "sum",  # Also an argument of scatter_reduce.
        "PYTORCH_INDEX_URL": "https://ci:hunter2@example.org/simple",
        "NVIDIA_PAT": "swordfish",
    }
    for name, value in private.items():
        monkeypatch.setenv(name, value)
    words = [sys.executable, "-m", "firstdiff", "record", "-o", "b.h5", "jdoe_train.py"]
    assert "FileNotFoundError" in subprocess.run(words, capture_output=True, text=True).stderr
    return Path("b.h5")


def test_a_recording_and_its_zip_keep_no_secret(program, recorded):
    program.run("pack", recorded, "-o", "r.zip", "--no-replay")
    zipfile.ZipFile("r.zip").extractall("unpacked")
    texts = {file: stored_text(file) for file in (recorded, *Path("unpacked").iterdir())}
    secrets = ("jdoe", "hunter2", "example.org", "swordfish")
    assert [(file, word) for file in texts for word in secrets if word in texts[file]] == []
    traces = ("NVIDIA_PAT", "<hidden>", "<user>_model.pt", "<user>_train.py:8", "<user>/ckpt")
    assert [word for word in traces if word not in texts[recorded]] == []

    layers = {row["layer"]: row for row in program.replay(recorded, status=125)["layers"]}
    assert layers["from_file"]["verdict"] == "incomplete"
    assert layers["scatter_reduce"]["verdict"] == "identical"
