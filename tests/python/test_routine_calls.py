"""Routine calls are recorded from copies, on another thread. Here the CPU stands in for a GPU."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from planted_faults import Planted
from torch import nn

import firstdiff
from firstdiff.core.session import CoreSession
from firstdiff.recording.intercept.dispatch import OUT_OF_MEMORY
from firstdiff.recording.stream import routines


@pytest.fixture
def handed_over(monkeypatch):
    """One item for each call that the other thread has taken."""
    taken, hand_over = [], CoreSession.hand_over

    def counting(*arguments):
        is_taken = hand_over(*arguments)
        taken.extend([None] * is_taken)
        return is_taken

    monkeypatch.setattr(routines, "gains_by_routine", lambda _: True)
    monkeypatch.setattr(CoreSession, "hand_over", counting)
    return taken


def recording(path="b.h5", model=None, keep="digest"):
    return firstdiff.record(path, model, keep=keep, quiet=True)


def on_call(number):
    calls = iter(range(10**6))
    return lambda _: next(calls) == number


def unhealthy(program, status):
    rows = program.report("check", "b.h5", status=status)["layers"]
    return {row["layer"]: row["verdict"] for row in rows if row["verdict"] != "rounding"}


def train(path):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(40, 40),
        nn.BatchNorm1d(40),
        nn.ReLU(True),
        nn.Dropout(),
        nn.TransformerEncoderLayer(40, 2, 16, 0.0),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with recording(path, model) as recorded:
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(9, 41)[:, 1:]).square().mean().backward()
            optimizer.step()
    assert recorded.verdict == "rounding", recorded.report


def test_the_bundle_is_the_same_as_without_them(program, handed_over, monkeypatch):
    train("routine.h5")
    count = len(handed_over)
    monkeypatch.setattr(routines, "gains_by_routine", lambda _: False)
    train("usual.h5")
    assert len(handed_over) == count > 40
    assert program.report("compare", "usual.h5", "routine.h5")["verdict"] == "identical"
    assert program.replay("routine.h5")["verdict"] == "identical"
    layers = [program.report("check", it)["layers"] for it in ("usual.h5", "routine.h5")]
    assert layers[0] == layers[1]


def test_a_fault_is_named_though_its_result_is_overwritten_at_once(program, handed_over):
    x = torch.linspace(-1, 1, 50)
    with Planted("tanh", lambda y: y[7].add_(1), on_call(500)), recording():
        for _ in range(600):
            x.tanh().mul_(0)
    assert len(handed_over) == 2 * 599
    assert unhealthy(program, 1) == {"tanh#501": "wrong"}
    assert program.report("check", "b.h5", status=1)["first_divergence"]["index"] == [7]


def test_an_unseen_write_is_listed_and_no_operator_is_blamed(program, handed_over):
    x = torch.linspace(-1, 1, 50)
    with recording():
        for turn in range(20):
            y = x.tanh()
            if turn == 10:
                torch.from_dlpack(y).untyped_storage()[3] ^= 64
            y.exp()
    assert len(handed_over) > 30
    assert unhealthy(program, 125) == {"unseen write before exp": "incomplete"}


def test_copies_go_round_the_ring_and_larger_operands_go_the_usual_way(program, handed_over):
    x, large = torch.ones(1_500_001)[1:], torch.ones(17_000_000)
    with Planted("neg", lambda y: y[-1].add_(1), on_call(29)), recording():
        for _ in range(30):
            x = x.neg()
        for _ in range(2):
            large[:9].exp()
    assert len(handed_over) == 28
    assert unhealthy(program, 1) == {"neg#30": "wrong"}


def test_indices_and_full_bundles_are_always_waited_for(program, handed_over):
    x, indices = torch.ones(9, 3), torch.arange(4)
    with recording("digest.h5"):
        for _ in range(3):
            nn.functional.embedding(indices, x)
    with recording("full.h5", keep="full"):
        for _ in range(3):
            x.tanh()
    assert not handed_over


def raising(error):
    def change(_):
        raise error

    return change


def test_a_routine_call_that_raises_is_listed(program, handed_over):
    x = torch.ones(5)
    with Planted("tanh", raising(ValueError("no")), on_call(3)), recording():
        for _ in range(3):
            x.tanh()
        with pytest.raises(ValueError, match="no"):
            x.tanh()
        x.tanh()
    assert len(handed_over) == 3
    assert unhealthy(program, 125) == {"tanh#4": "incomplete"}


def test_the_script_gets_the_memory_when_it_runs_out(program, handed_over):
    x = torch.ones(5)
    with Planted("tanh", raising(OUT_OF_MEMORY("full")), on_call(3)), recording():
        for _ in range(6):
            x.tanh()
    assert len(handed_over) == 2
    assert len(program.report("check", "b.h5")["layers"]) == 6


def test_an_input_that_changes_while_the_operator_runs_is_not_its_fault(program, handed_over):
    x, turns = torch.ones(5), on_call(3)

    def race(args):
        """As if another stream had written just before the kernel read."""
        return turns(args) and args[0].untyped_storage().fill_(0) is not None

    with Planted("tanh", torch.Tensor.zero_, race), recording():
        for _ in range(4):
            x.tanh()
    assert len(handed_over) == 3
    assert set(unhealthy(program, 125)) == {"tanh#4", "unseen write before the end"}
    assert program.replay("b.h5", status=125)["first_divergence"] is None


@pytest.mark.parametrize("moment", ["before", "within", "after"])
@pytest.mark.parametrize(("operator", "layers"), [("tanh", 5), ("tanh_", 6)])
def test_ctrl_c_loses_no_call_that_left_a_trace(
    program, handed_over, monkeypatch, moment, operator, layers
):
    x, turn, interrupts = torch.ones(5), on_call(2 + (moment == "within")), 0
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt_at(name):
        return name == moment and turn(None) and signal.raise_signal(signal.SIGINT)

    for name, method in (("before", "__init__"), ("after", "key_of_results")):
        original = getattr(routines.BareCall, method)
        monkeypatch.setattr(
            routines.BareCall, method, lambda *a, n=name, f=original: interrupt_at(n) or f(*a)
        )
    with Planted(operator, None, lambda _: interrupt_at("within")), recording():
        for _ in range(6):
            try:
                getattr(x, operator)()
            except KeyboardInterrupt:
                interrupts += 1
    signal.signal(signal.SIGINT, handler)
    assert (interrupts, len(program.report("check", "b.h5")["layers"])) == (1, layers)


# The referee takes far longer than a product does, so the last calls are still waiting.
ENDS_AT_ONCE = """
import os, signal, sys, torch, firstdiff
from planted_faults import Planted
from firstdiff.recording.stream import routines
routines.gains_by_routine = lambda _: True
x, calls = torch.ones(64, 64), iter(range(99))
with Planted("mm", lambda y: y.add_(1), lambda _: next(calls) == 39):
    with firstdiff.record("b.h5", keep="digest"):
        for _ in range(40):
            x @ x
        os._exit(0) if sys.argv[1] == "exit" else os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.parametrize("way", ["exit", "signal"])
def test_the_calls_that_are_waiting_are_kept_when_the_script_ends_at_once(
    program, monkeypatch, way
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    # The writer holds the pipes until the bundle is there.
    subprocess.run([sys.executable, "-c", ENDS_AT_ONCE, way], capture_output=True, timeout=100)
    assert unhealthy(program, 1) == {"mm#40": "wrong", "the rest": "incomplete"}
