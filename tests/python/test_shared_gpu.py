"""A replay whose Python and worker both want one GPU. The driver is that of tests/standins."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import firstdiff
from firstdiff.base.program import find_program

STRICT = Path(find_program()).parent / "standins/strict"

# This PyTorch claims a GPU. It can compute nothing there, so the native back end stands in.
PRETENCE = """
import ctypes, types, torch
ctypes.CDLL("libcuda.so.1")
torch.cuda.is_available = lambda: True
torch.cuda.device_count = lambda: 1
torch.cuda.set_device = lambda gpu: None
card = types.SimpleNamespace(name="Stand-in GPU", major=9, minor=0, multi_processor_count=4)
torch.cuda.get_device_properties = lambda gpu: card
def refuse():
    raise RuntimeError("no kernels")
torch.cuda._lazy_init = refuse
"""


@pytest.fixture
def replay(program, monkeypatch, tmp_path):
    x = torch.randn(5)
    with firstdiff.record("b.h5"):
        x.relu()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(PRETENCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{STRICT / 'driver'}:{STRICT / 'nvml'}")
    monkeypatch.setenv("FIRSTDIFF_NO_CUPTI", "1")
    monkeypatch.setenv("FIRSTDIFF_STANDIN_LOG", str(tmp_path / "log"))
    command = [find_program(), "compare", "b.h5", "--python", sys.executable, "--device=cuda:0"]
    return lambda: subprocess.check_output(command, text=True)


def test_an_exclusive_gpu_is_left_to_pytorch(replay, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_STANDIN_COMPUTE_MODE", "3")
    assert "on the CPU, since cuda:0 is in exclusive-process mode" in replay()
    assert not Path("log").exists()


def test_the_name_of_wsls_driver_file_is_not_its_version(replay):
    assert "546.80" in replay()
