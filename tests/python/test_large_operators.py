"""Operators that are judged and replayed in pieces. Most tests shrink the limits instead."""

import json
import resource

import judging
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.invoke import Request
from firstdiff.referee.judging import exchange, outputs
from firstdiff.replay import slots
from firstdiff.tensors import pieces

SHAPE = (3, 7, 101)
NAN, INF = float("nan"), float("inf")


class Spoil(TorchDispatchMode):
    """Changes these elements of the operator's first result, but not in a reference's runs."""

    def __init__(self, word, where, change=lambda value: value + 3):
        super().__init__()
        self.word, self.where, self.change, self.done = word, where, change, False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if self.word in func._schema.name and not self.done:
            self.done = True
            first = result[0] if isinstance(result, tuple) else result
            first[self.where] = self.change(first[self.where])
        return result


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ELEMENTS", 64)
    monkeypatch.setattr(outputs, "SMALL_ELEMENTS", 128)
    monkeypatch.setattr(outputs, "BATCH_ELEMENTS", 128)


@pytest.fixture
def small_host(small_pieces, monkeypatch):
    monkeypatch.setattr(exchange, "HOST_BYTES", 10_000)


def values(shape=SHAPE):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 0.8 + 0.1


def recorded(function, x):
    with firstdiff.record("b.h5", quiet=True, force=True) as recording:
        function(x)
    return recording


ROW = values((7, 1))
BACKWARD = torch.ops.aten.upsample_linear1d_backward
CUT = {
    "erfinv": torch.erfinv,
    "erfinv_": lambda x: x.transpose(0, 1).erfinv_(),
    "atan2": lambda x: torch.atan2(x, ROW),
    "hypot": lambda x: torch.hypot(x, ROW, out=torch.empty(SHAPE)),
    "frexp": torch.frexp,
    "flip": lambda x: x.flip(0, -1),
    "linspace": lambda x: torch.linspace(-1, 1, x.numel()),
    "logspace": lambda x: torch.logspace(-1, 1, x.numel()),
    "upsample_nearest1d": lambda x: functional.interpolate(x, scale_factor=2),
    "upsample_linear1d_backward": lambda x: BACKWARD(x, [101], [3, 7, 40], False),
    "reflection_pad1d": lambda x: functional.pad(x, (2, 3), "reflect"),
    "cummax": lambda x: x.cummax(2),
    "roll": lambda x: x.roll(5, -1),
}


@pytest.mark.parametrize("name", CUT)
def test_an_operator_too_large_for_the_host_is_judged_in_pieces(program, small_host, name):
    recording = recorded(CUT[name], values())
    assert recording.verdict == "rounding", recording.report
    assert "judged " in recording.report

    result = CUT[name](values())
    shape = (result[0] if isinstance(result, tuple) else result).shape
    place = [size - 1 for size in shape[:-1]] + [shape[-1] - 2]
    with Spoil(name, tuple(place)):
        assert recorded(CUT[name], values()).verdict == "wrong"
    assert program.report("check", "b.h5", status=1)["first_divergence"]["index"] == place


@pytest.mark.parametrize("place", [0, 63, 64, 127, 128, 999])
@pytest.mark.parametrize("dtype", [torch.float16, torch.int32])
def test_a_fault_is_named_on_either_side_of_a_cut(program, small_host, place, dtype):
    with Spoil("flip", place):
        recording = recorded(lambda x: x.flip(0), (values((1000,)) * 10).to(dtype))
    assert f"1 of 1000 elements, from [{place}] on." in recording.report


@pytest.mark.parametrize(
    ("right", "found"), [(NAN, 0), (INF, 1e30), (-INF, 1), (0.5, NAN), (0.5, INF)]
)
def test_values_that_are_not_finite_hide_nothing(program, small_host, right, found):
    x = values((1000,))
    x[::10], x[1::10], x[99] = NAN, -INF, right
    assert recorded(lambda x: x.flip(0), x).verdict == "rounding"
    with Spoil("flip", 900, lambda _: found):
        assert "element [900]" in recorded(lambda x: x.flip(0), x).report


def test_a_whole_result_is_sent_in_batches_and_its_failures_add_up(program, small_pieces):
    with Spoil("roll", slice(300, None, 100)):
        recording = recorded(lambda x: x.roll(1), values((1000,)))
    assert "7 of 1000 elements, from [300] on." in recording.report


def test_the_referee_stops_when_piece_after_piece_is_wrong(program, small_host):
    with Spoil("erfinv", slice(640, None)):
        recording = recorded(torch.erfinv, values((5000,)))
    assert recording.verdict == "wrong"
    assert "element [640]" in recording.report
    assert "of 5000 elements" in " ".join(recording.report.split("stopped there")[1].split())


def test_an_optimiser_too_large_for_the_host_is_judged_on_each_update(small_host):
    def step():
        weights = [values(shape).bfloat16() / 32 for shape in ((3,), SHAPE, (5, 2))]
        for weight in weights:
            weight.grad = torch.ones_like(weight)
        torch.optim.AdamW(weights, lr=3e-4, fused=True).step()

    def last_undone(weight):
        weight[2, 6, 100] = (values().bfloat16() / 32)[2, 6, 100]
        return weight

    calls = {"healthy": step, "idle": judging.Spoil(step, "_fused_adamw_", last_undone, result=1)}
    assert judging.verdicts(calls) == {"healthy": "rounding", "idle": "wrong"}


def test_what_cannot_be_cut_is_stored_and_incomplete(program, small_host):
    x = values()
    with firstdiff.record("b.h5", quiet=True) as recording:
        x.roll(1).neg()
    assert recording.verdict == "incomplete"
    rolled, negated = program.report("check", "b.h5", status=125)["layers"]
    assert "of host memory" in json.dumps(rolled)
    assert negated["judged"]
    assert program.replay("b.h5")["layers"][0]["verdict"] in ("identical", "rounding")


def test_a_reference_process_that_fails_costs_only_its_layer(program, small_host, monkeypatch):
    """The call seems to have run on a GPU, which that process then does not find."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(Call, "devices", lambda _: [torch.device("cuda")])
    recording = recorded(lambda x: x.roll(1).neg(), values())
    assert recording.verdict == "incomplete"
    rolled, negated = program.report("check", "b.h5", status=125)["layers"]
    assert "on the GPU: its process ended with status 1" in json.dumps(rolled)
    assert negated["judged"]


def test_the_reference_leaves_the_script_as_it_was(program, small_host):
    x, state = values(), torch.get_rng_state()
    with Spoil("erfinv", (2, 6, 100)):
        assert recorded(torch.erfinv, x).verdict == "wrong"
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(x, values())


def test_a_replay_takes_its_operands_and_reference_in_pieces(program):
    """At the real limits. The replay differs from the capture, so it is judged afresh."""
    place = (2999, 2998)
    x = torch.linspace(0.1, 0.9, 3000 * 3000).view(3000, 3000).t()
    with Spoil("erfinv", place):
        recorded(torch.erfinv, x)
    report = program.replay("b.h5", status=1)
    assert report["first_divergence"]["index"] == list(place)
    assert report["first_divergence"]["side"] == "capture"
    assert report["layers"][0]["replay"]["verdict"] == "rounding"


def test_a_refused_call_leaves_none_of_its_blocks_unread():
    size = 3 << 20
    tensor = {"on": "cuda:7", "input": 0}
    message = {
        "call": "aten::neg",
        "arguments": json.dumps({"arguments": [["self", tensor, False]], "written": []}),
        "blocks": [{"bytes": size, "misalignment": 0}],
        "inputs": [{"storage": 0, "type": {"dtype": "uint8", "shape": [size]}}],
    }

    def refuse(device):
        raise UnsupportedError(device)

    arriving = iter([(0, size // 3)] * 3)
    with pytest.raises(UnsupportedError):
        Request(message, arriving).receive_call(refuse)
    assert next(arriving, None) is None


def test_operands_and_results_that_outgrow_the_slots_are_replayed_whole(program):
    count = slots.SLOT_COUNT * slots.SLOT_BYTES // 8 + 1_500_001
    x = torch.arange(count)
    with firstdiff.record("b.h5", keep="digest"):
        torch.cat([x[5:], x[:3], torch.tensor([7])])
    assert program.replay("b.h5")["verdict"] == "identical"


def test_a_tensor_arrives_whole_without_shared_memory(program):
    x = torch.arange(9_000_001)
    recorded(torch.neg, x)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200 << 20, limits[1]))  # Too little for that memory.
    try:
        with firstdiff.record("socket.h5", quiet=True):
            x.neg()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert program.report("compare", "b.h5", "socket.h5")["verdict"] == "identical"
    assert program.replay("socket.h5")["verdict"] == "identical"
