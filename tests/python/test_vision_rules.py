"""torchvision's operators."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from firstdiff.calls import Call
from firstdiff.errors import UnsupportedError
from firstdiff.invoke import find_operator


def test_healthy_calls_pass_and_faults_are_found():
    script = Path(__file__).with_name("vision_operators.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "{}", done.stderr


def test_a_replay_says_that_it_needs_torchvision(monkeypatch):
    if hasattr(torch.ops.torchvision, "nms"):
        pytest.skip("torchvision is loaded")
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(UnsupportedError, match="torchvision::nms needs torchvision"):
        find_operator(Call("torchvision::nms", {}))
