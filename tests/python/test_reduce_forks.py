"""reduce runs each case in a fork of one Python."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import firstdiff
from firstdiff.base.program import find_program

# Notes each start of Python and each call, and misbehaves in a call on more than one element.
SITE = """
import os, time, torch
from torch.utils._python_dispatch import TorchDispatchMode

def note(file):
    with open(file, "a") as opened:
        print(os.getpid(), file=opened)

class Faults(TorchDispatchMode):
    _should_skip_dynamo = classmethod(lambda _: False)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ == "neg":
            note("calls")
            if args[0].numel() > 1:
                {fault}
        return operator(*args, **(kwargs or {{}}))

note("starts")
Faults().__enter__()
"""


@pytest.fixture
def plant(program, monkeypatch):
    x = torch.rand(2)
    with firstdiff.record("b.h5"):
        x.neg()
    Path("site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    return lambda fault: Path("site/sitecustomize.py").write_text(SITE.format(fault=fault))


def noted(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running_here():
    """The other processes whose working folder is the test's."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.samefile(".") and int(link.parent.name) != os.getpid():
                found.append(link.parent.name)
    return found


def test_each_case_has_its_own_process_and_a_crash_is_told(program, plant):
    plant("os.abort()")
    report = program.report("reduce", "b.h5", "-o", "s.h5", "--python", sys.executable)
    finding = report["layers"][0]["capture"]
    assert "crashed" in str(finding)
    assert "PyTorch was ended by signal 6" in str(finding)
    assert "right when axis 0 has size 1, crashed when it has size 2" in report["notes"]
    assert len(noted("starts")) == 1
    assert len(set(noted("calls")) - set(noted("starts"))) == report["reduction"]["runs"] + 1
    wait_until(lambda: not running_here())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_progress_names_the_run_and_all_ends_with_the_supervisor(plant, number):
    plant("os.abort() if len(open('calls').readlines()) == 1 else time.sleep(600)")
    words = ["reduce", "b.h5", "-o", "s.h5", "--device", "cpu", "--python", sys.executable]
    screen, terminal = pty.openpty()
    with subprocess.Popen([find_program(), *words], stderr=terminal) as supervisor:
        os.close(terminal)
        shown = b""
        while b"run 1: trying the layer alone" not in shown:
            shown += os.read(screen, 4096)
        wait_until(lambda: len(noted("calls")) == 2)
        supervisor.send_signal(number)
    wait_until(lambda: not running_here())
    os.close(screen)
    assert not Path("s.h5").exists()
