"""The rules judge in a replay as they do in a recording."""

import torch
from torch.nn import functional

import firstdiff
from firstdiff.recording.stream import described_calls


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def results_of_each_family():
    targets, rows = torch.tensor([[1, 2, 2], [3, 4, 0]]), torch.tensor([1, 2, 4, 0, 2])
    square = leaf(4, 4)
    return [
        functional.ctc_loss(leaf(8, 2, 5).log_softmax(2), targets, [8, 7], [3, 2]),
        torch.nn.LSTM(3, 4, 2, dropout=0.3)(leaf(3, 2, 3))[0],
        torch.fft.irfft(torch.fft.rfft(leaf(3, 10))),
        torch.linalg.solve(square, leaf(4, 2)),
        torch.linalg.eigvalsh(square + square.t()),
        functional.embedding_bag(rows, leaf(5, 3), torch.tensor([0, 2, 2]), mode="max"),
        functional.grid_sample(leaf(1, 2, 3, 3), leaf(1, 2, 2, 2), align_corners=False),
        functional.rrelu(leaf(40), training=True),
    ]


def test_a_replay_judges_each_family_itself(program):
    torch.manual_seed(0)
    weight = leaf(4, 3)
    with firstdiff.record("b.h5", quiet=True):
        for result in [*results_of_each_family(), weight]:
            result.square().sum().backward()
        torch.optim.AdamW([weight], fused=True).step()
        torch.unique(weight.detach().round(), return_counts=True), torch.histc(weight.detach(), 3)
    # Under a tolerance, a replay takes no finding from the bundle.
    report = program.replay("b.h5", "--rtol", "1e-3", "--atol", "1e-3")
    sides = {layer["layer"]: layer["replay"] for layer in report["layers"]}
    assert {name: it["note"] for name, it in sides.items() if it["verdict"] != "rounding"} == {}


def test_an_argument_that_another_release_names_otherwise_is_not_taken_for_its_default(
    program, monkeypatch
):
    compact = described_calls._compact
    monkeypatch.setattr(
        described_calls, "_compact", lambda it: compact(it).replace('"bins"', '"count"')
    )
    with firstdiff.record("b.h5", quiet=True) as recording:
        torch.histc(torch.arange(20.0), 7)
    assert recording.verdict == "rounding", recording.report
    (*_, layer) = program.replay("b.h5", "--rtol", "0")["layers"]
    assert layer["replay"]["verdict"] == "rounding"
