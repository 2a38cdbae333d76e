"""A stand-in for a CUDA graph on the CPU. tests/gpu/programs has real ones."""

import json
import threading
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes

import firstdiff
from firstdiff.recording.intercept import compiler_hook
from firstdiff.recording.intercept.cuda_graphs import FollowedGraph


class StandInGraph:
    """Its capture really runs. A replay runs work() unseen, and copies what that returns."""

    def __init__(self, work):
        self.nodes, self._work = 0, work
        self._followed = FollowedGraph(
            compiler_hook._OBSERVERS[-1], lambda _: True, lambda: self.nodes
        )
        self.result = work(self)
        self._followed.end_capture()

    def replay(self, change=lambda result: result):
        def launch():
            self.result.copy_(change(self._work(self)))

        self._followed.replay(launch)


def report_of(run, session=firstdiff.record):
    with session("b.h5", quiet=True, json="b.json"):
        run()
    return json.loads(Path("b.json").read_text())


@pytest.fixture
def step():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(5, 7), nn.BatchNorm1d(7), nn.GELU()), torch.randn(4, 5)
    head = torch.compile(lambda y: y.softmax(1) * 2, backend="aot_eager")
    step = torch.no_grad()(lambda _=None: head(model(x)))
    step.warm_up = torch.no_grad()(lambda: head(torch.ones(4, 7)))
    return step


def test_a_replay_is_one_layer_that_is_judged_and_runs_again(program, step):
    def run():
        step.warm_up()
        graph = StandInGraph(step)
        graph.replay()
        graph.replay()

    report = report_of(run)
    assert report["verdict"] == "rounding"
    assert [it["layer"] for it in report["layers"][-2:]] == ["cuda_graph", "cuda_graph#2"]
    assert len(report["layers"][-1]["outputs"]) == 4  # With the three buffers of the norm.
    assert program.replay("b.h5")["verdict"] == "identical"


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
def test_a_wrong_replay_is_named_at_its_element(program, step, session):
    def stale_tail(result):
        result[3, 5:] = 0
        return result

    report = report_of(lambda: (step.warm_up(), StandInGraph(step).replay(stale_tail)), session)
    first = report["first_divergence"]
    assert (first["verdict"], first["layer"], first["index"]) == ("wrong", "cuda_graph", [3, 5])


def test_a_graph_with_a_kernel_that_was_not_seen_is_neither_passed_nor_blamed(program):
    x = torch.ones(3)

    def work(graph):
        y = x.sin()
        with _disable_current_modes():
            y += 1
        graph.nodes += 1
        return y.cos()

    report = report_of(lambda: StandInGraph(work).replay())
    assert report["verdict"] == "incomplete"
    assert "kernels that no operator launched" in report["layers"][0]["capture"]["note"]


def test_a_thread_that_starts_during_a_capture_is_followed(program):
    x, has_ended = torch.ones(3), threading.Event()
    thread = threading.Thread(target=lambda: has_ended.wait(60) and x.tanh())

    def run():
        StandInGraph(lambda _: (thread.start(), x.sin()))
        has_ended.set()
        thread.join()

    assert [it["layer"] for it in report_of(run)["layers"]] == ["tanh"]
