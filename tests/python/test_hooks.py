"""The recording of PyTorch 1.7 to 1.12, run here on the present release.

scripts/check_old_pytorch runs the real ones.
"""

import contextlib
import json
import subprocess

import pytest
import torch
from torch import nn

import firstdiff
from firstdiff.base.program import find_program

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fell back to module hooks", "ignore:.*is_autocast_cpu_enabled"
)


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("1.12.1"))
    torch.manual_seed(0)
    return lambda model: firstdiff.record(tmp_path / "b.h5", model, quiet=True)


def layers_of(recording):
    command = [find_program(), "check", recording.path, "--device", "cpu", "--json", "-"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return [layer["layer"] for layer in report["layers"]]


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(4, 4), nn.Linear(4, 4), function

    def forward(self, x):
        return self.last(self.function(self.first(x)))


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_stock_modules_are_recorded_and_judged(record):
    stock = [nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True), nn.Flatten(), nn.Linear(12, 2)]
    model, x = nn.Sequential(*stock), torch.randn(2, 2, 4, 4)
    with pytest.warns(match="fell back to module hooks"), record(model) as recording:
        y = model(x)
    assert torch.equal(y, model(x))
    assert recording.verdict == "rounding"
    assert layers_of(recording) == ["0/convolution", "1/batch_norm", "2/relu_", "4/linear"]


@pytest.mark.parametrize(
    ("between", "unseen"),
    [
        (torch.sin, "last/input"),
        (torch.relu_, "last/input"),
        (Doubled(4, 4), "Doubled"),
        (nn.Dropout(), "Dropout"),
    ],
)
def test_unseen_work_is_listed(record, between, unseen):
    model = Around(between)
    with record(model) as recording:
        model(torch.randn(2, 4))
    assert recording.verdict == "incomplete"
    assert layers_of(recording) == ["first/linear", unseen, "last/linear"]


def test_a_backward_pass_is_listed(record):
    model = Around(torch.t)
    with record(model) as recording:
        model(torch.randn(4, 4)).sum().backward()
    assert recording.verdict == "incomplete"
    assert layers_of(recording) == ["first/linear", "last/linear", "backward"]


def test_a_block_without_modules_is_incomplete(record):
    with record(None) as recording:
        torch.ones(2).sum()
    assert recording.verdict == "incomplete"


def test_a_keyword_that_changes_the_call_is_no_false_alarm(record):
    model = nn.ConvTranspose1d(1, 1, 3, stride=2)
    with record(model) as recording:
        model(torch.randn(1, 1, 4), output_size=[10])
    assert recording.verdict == "incomplete"


def test_recording_goes_on_after_a_module_raised(record):
    model = nn.Linear(4, 2)
    with record(model) as recording:
        with contextlib.suppress(RuntimeError):
            model(torch.randn(1, 3))
        model(torch.randn(1, 4))
    assert recording.verdict == "incomplete"
    assert len(layers_of(recording)) == 2
