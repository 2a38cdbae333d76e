"""torchvision's operators."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.invoke import find_operator
from firstdiff.referee import rules  # noqa: F401
from firstdiff.referee.core.case import RULES


def test_healthy_calls_pass_and_faults_are_found():
    script = Path(__file__).with_name("vision_operators.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "{}", done.stderr


@pytest.mark.parametrize("kept", [[0], [0, 1, 2], [0, 2, 1], [0, 2, -1], [2, 0], [0, 2]])
def test_too_few_or_too_many_boxes_are_found(kept):
    boxes = torch.tensor([[0, 0, 9, 9], [0, 0, 9, 8], [20, 20, 30, 30]], dtype=torch.float64)
    given = {"dets": boxes, "scores": torch.tensor([0.9, 0.8, 0.7]), "iou_threshold": 0.5}
    case = SimpleNamespace(given=given, wide=given, results=[torch.tensor(kept)])
    expected = RULES["torchvision::nms"](case)[0].value
    assert len(expected) == len(kept)
    assert (expected.tolist() == kept) == (kept == [0, 2])


def test_a_replay_says_that_it_needs_torchvision(monkeypatch):
    if hasattr(torch.ops.torchvision, "nms"):
        pytest.skip("torchvision is loaded")
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(UnsupportedError, match="torchvision::nms needs torchvision"):
        find_operator(Call("torchvision::nms", {}))
