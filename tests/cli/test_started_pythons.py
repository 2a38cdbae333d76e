"""The Pythons that firstdiff starts: what they import, and how they may end."""

import signal
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

BUNDLE = Path(__file__).with_name("bundles") / "v1_from_gpu.h5"
TRAP = "open('trap sprang', 'w')\nraise SystemExit(9)\n"
SENDER = """\
import os
import torch
from torch.utils._python_dispatch import TorchDispatchMode

class Sender(TorchDispatchMode):
    _should_skip_dynamo = classmethod(lambda _: False)  # Saves importing the compiler.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if "tanh" in str(operator):
            os.kill({whom}, {number})
        return operator(*args, **(kwargs or {{}}))

Sender().__enter__()
"""


@pytest.fixture(autouse=True)
def strangers_folder(firstdiff, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    for module in ("pip", "venv", "torch", "json", "runpy", "linecache", "sitecustomize"):
        (firstdiff.folder / f"{module}.py").write_text(TRAP)


@pytest.fixture
def wheels(firstdiff, monkeypatch):
    """Two releases each of two packages, in a folder that is all that pip may use."""
    folder = firstdiff.folder / "wheels"
    folder.mkdir()
    for name in ("probe", "torch"):
        for version in ("1.0", "2.0"):
            info = f"{name}-{version}.dist-info"
            with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{name}_mark.txt", version)
                wheel.writestr(
                    f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                )
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")


@pytest.mark.parametrize("path", ["", ":/nowhere", "./"])
def test_a_replay_imports_nothing_from_the_current_folder(firstdiff, monkeypatch, path):
    monkeypatch.setenv("PYTHONPATH", path)
    firstdiff.run("compare", BUNDLE, "--python", sys.executable)
    assert "trap sprang" not in firstdiff.files()


@pytest.mark.parametrize("package", ["probe", "torch"])
def test_pip_and_venv_ignore_the_folder_and_where_the_user_installs(
    firstdiff, wheels, monkeypatch, package
):
    elsewhere = str(firstdiff.folder / "elsewhere")
    (firstdiff.folder / "pins").write_text(f"{package}==3.0")
    (firstdiff.folder / "pip.conf").write_text(
        f"[install]\nuser = true\nprefix = {elsewhere}\nroot = {elsewhere}\ntarget = {elsewhere}\n"
    )
    settings = {"USER": "1", "DRY_RUN": "1", "CONSTRAINT": "pins", "CONFIG_FILE": "pip.conf"}
    for name, value in (settings | dict.fromkeys(["PREFIX", "ROOT", "TARGET"], elsewhere)).items():
        monkeypatch.setenv(f"PIP_{name}", value)
    how = ["--python", sys.executable] + (
        ["--device", "cpu"] if package == "torch" else ["--device", "cuda:0"]
    )
    firstdiff.run("matrix", BUNDLE, f"{package}==2.0", *how, status=125)
    marks = (firstdiff.folder / "cache").rglob(f"{package}_mark.txt")
    assert {mark.read_text() for mark in marks} == {"2.0"}
    assert not {"trap sprang", "elsewhere"} & set(firstdiff.files())


@pytest.mark.parametrize(
    ("whom", "number", "verdict"),
    [
        ("os.getpid()", signal.SIGKILL, "incomplete"),
        ("os.getpid()", signal.SIGTERM, "incomplete"),
        ("os.getppid()", signal.SIGTERM, "incomplete"),
        ("os.getppid()", signal.SIGUSR1, "incomplete"),
        ("os.getpid()", signal.SIGSEGV, "crashed"),
    ],
)
def test_a_signal_from_outside_is_no_crash(firstdiff, monkeypatch, whom, number, verdict):
    (firstdiff.folder / "site").mkdir()
    code = SENDER.format(whom=whom, number=int(number))
    (firstdiff.folder / "site/sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(firstdiff.folder / "site"))
    status = 1 if verdict == "crashed" else 125
    report = firstdiff.report("compare", BUNDLE, "--python", sys.executable, status=status)
    assert report["verdict"] == verdict
    assert f"signal {int(number)} " in str(report)
