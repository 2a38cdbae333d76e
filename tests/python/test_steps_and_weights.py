"""Where a recording says that a layer ran, which steps it holds, and how it treats a checkpoint."""

import inspect
from pathlib import Path

import pytest
import torch
from planted_faults import Planted
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.checkpoint import checkpoint

import firstdiff
from firstdiff.recording.stream.steps import chosen_steps


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(40, 40)

    def forward(self, x):
        return self.linear(x).tanh()


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.blocks, self.reentrant = nn.ModuleList([Block(), Block()]), reentrant

    def forward(self, x):
        x = self.blocks[0](x)
        if self.reentrant is None:
            return self.blocks[1](x)
        return checkpoint(self.blocks[1], x, use_reentrant=self.reentrant)


TANH_LINE = f"test_steps_and_weights.py:{inspect.getsourcelines(Block.forward)[1] + 1}"


def train(model, steps):
    for step in range(steps):
        nn.Flatten(0)(torch.ones(2))  # A module without parameters is not the model.
        model(torch.full((3, 40), float(step))).sum().backward()


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_a_wrong_gradient_has_its_step_module_node_and_forward_line(program, reentrant):
    model, calls = Net(reentrant), iter(range(100))
    planted = Planted("tanh_backward", lambda y: y.add_(1), lambda _: next(calls) == 4)
    with planted, firstdiff.record("b.h5", quiet=True) as recording:
        train(model, 3)
    expected = {"step": 2, "module": "blocks.1", "node": "TanhBackward0", "source": TANH_LINE}
    assert program.replay("b.h5", status=1)["first_divergence"].items() >= expected.items()
    assert (
        f"step 2, module blocks.1, TanhBackward0, the gradient of {TANH_LINE}" in recording.report
    )


def test_only_the_chosen_steps_are_recorded_and_the_bundle_is_finished_after_them(program):
    model = Net()
    with firstdiff.record("b.h5", model, steps="3:5", quiet=True) as recording:
        with Planted("none", None):
            train(model, 4)
        train(model, 2)
        assert Path("b.h5").exists()
        assert not torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    assert recording.verdict == "rounding"
    report = program.replay("b.h5")
    assert (report["verdict"], {row["step"] for row in report["layers"]}) == ("identical", {3, 4})


def test_the_steps_do_not_end_within_the_capture_of_a_cuda_graph(program, monkeypatch):
    model = Net()
    with firstdiff.record("b.h5", model, steps=0, quiet=True) as recording:
        train(model, 1)
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_initialized", lambda: True)
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
            train(model, 1)
        assert recording.verdict is None
        train(model, 1)
        assert recording.verdict == "incomplete"
    assert "CUDA graph" in recording.report


def test_a_module_that_is_called_only_once_is_not_the_model(program):
    encoder, model = nn.Linear(2, 2), Net()
    with firstdiff.record("b.h5", steps=6, quiet=True):
        encoder(torch.ones(2))
        train(model, 8)
    assert {row["step"] for row in program.report("check", "b.h5")["layers"]} == {6}


def test_steps_that_never_come_are_no_pass(program):
    model = Net()
    with firstdiff.record("b.h5", model, steps=7, quiet=True) as recording:
        train(model, 2)
    assert recording.verdict == "incomplete"
    assert "was not called 8 times" in recording.report


def test_steps_are_read_as_people_type_them():
    for typed in ("3:5", " 3 : 5 ", range(3, 5), slice(3, 5)):
        assert chosen_steps(typed) == range(3, 5)
    assert (chosen_steps("3"), chosen_steps(0), chosen_steps(":2")) == (
        range(3, 4),
        range(1),
        range(2),
    )
    assert 10**9 in chosen_steps("3:")
    for typed in ("", "5:3", "3:3", "-1", "3-5", "1:9:2", "3,4", range(0, 9, 2), 1.5):
        with pytest.raises(ValueError, match="expected 3, 3: or 3:5"):
            chosen_steps(typed)


def test_a_loaded_checkpoint_gives_weights_and_no_layers(program):
    save_file(Net().state_dict(), "net.safetensors")
    model = Net()
    with firstdiff.record("b.h5", quiet=True) as recording, torch.no_grad():
        model.load_state_dict(load_file("net.safetensors"))
        model.double()(torch.ones(3, 40, dtype=torch.float64))
    assert recording.verdict == "rounding"
    contents = program.report("inspect", "b.h5")
    assert not [row for row in contents["layers"] if "copy" in row["layer"]]
    weights = {it["tensor"] for it in contents["sources"] if it["kind"] == "weight"}
    assert weights >= set(model.state_dict())


def test_weights_that_a_file_holds_are_left_out(program):
    model = Net()
    save_file(model.state_dict(), "net.safetensors")
    with torch.no_grad():
        model.blocks[1].linear.bias[7] += 1
        with firstdiff.record("b.h5", model, keep="digest", weights="net.safetensors", quiet=True):
            model(torch.ones(3, 40))
    sources = program.report("inspect", "b.h5")["sources"]
    left_out = {it["tensor"] for it in sources if it["left_out"]}
    assert left_out == set(model.state_dict()) - {"blocks.1.linear.bias"}
    assert "supply them with --weights" in program.run("compare", "b.h5", status=2)
    assert program.replay("b.h5", "--weights", "net.safetensors")["verdict"] == "identical"


def test_a_missing_file_of_weights_is_refused_before_anything_runs(program):
    with (
        pytest.raises(firstdiff.Error, match=r"gone\.safetensors"),
        firstdiff.record("b.h5", weights="gone.safetensors"),
    ):
        pass
    assert not list(Path().iterdir())
