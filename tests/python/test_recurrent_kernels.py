"""Recurrent kernels. PyTorch's CPU modules and autograd stand in for those of a GPU."""

import itertools

import judging
import pytest
import torch
from judging import Spoil
from planted_faults import Planted
from stand_in_kernels import KERNEL, SPOILS, call_of, findings, verdicts
from torch import nn

import firstdiff
from firstdiff.calls.operator_table import row_of
from firstdiff.referee.rules.rnn import dropout_mask as rnn_draw

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

MODES = {"RNN_RELU": 0, "RNN_TANH": 1, "LSTM": 2, "GRU": 3}
SCRATCH = torch.zeros(8, dtype=torch.uint8)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def cudnn_arguments(module, x, states, batch_sizes=()):
    weights = module._flat_weights
    given = {name: getattr(module, name) for name in ("hidden_size", "proj_size", "num_layers")}
    given.update(input=x, weight=weights, weight_stride0=len(weights) // len(states[0]))
    given.update(weight_buf=torch.zeros(1), hx=states[0], cx=[*states, None][1], train=True)
    given.update(mode=MODES[module.mode], batch_first=module.batch_first, dropout=module.dropout)
    given.update(bidirectional=module.bidirectional, batch_sizes=list(batch_sizes))
    return {**given, "dropout_state": SCRATCH.clone() if module.dropout else None}


def cudnn_passes(given, outputs, draw=None):
    states = [it for it in (given["hx"], given["cx"]) if it is not None]
    incoming = [torch.randn_like(it) for it in outputs]
    dx, *rest = torch.autograd.grad(outputs, [given["input"], *states, *given["weight"]], incoming)
    given.update(zip(("grad_output", "grad_hy", "grad_cy"), [*incoming, None], strict=False))
    given.update(output=outputs[0], reserve=SCRATCH, output_mask=[True] * 4)
    results = [*[it.contiguous() for it in outputs], torch.empty(0)][:3]
    gradients = (dx.contiguous(), *[*rest[: len(states)], None][:2], rest[len(states) :])
    return (
        call_of("_cudnn_rnn", given, [*results, SCRATCH, torch.zeros(1)], draw),
        call_of("_cudnn_rnn_backward", given, gradients),
    )


def network(module, lengths=None):
    count = module.num_layers * (1 + module.bidirectional)
    widths = [module.proj_size or 8, 8][: 1 + (module.mode == "LSTM")]
    states = [torch.randn(count, 3, width, requires_grad=True) for width in widths]
    x, sizes = torch.randn((3, 5, 6) if module.batch_first else (5, 3, 6)), ()
    if lengths:
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
        x, sizes = packed.data, packed.batch_sizes.tolist()
    x.requires_grad_()
    y, last = module(packed if lengths else x, tuple(states) if len(states) > 1 else states[0])
    outputs = [y.data if lengths else y, *(last if len(states) > 1 else [last])]
    return cudnn_passes(cudnn_arguments(module, x, states, sizes), outputs)


def test_cudnn_networks_pass_and_each_spoiled_result_is_found():
    pairs = {
        "lstm": network(nn.LSTM(6, 8, 2, bidirectional=True, proj_size=4), [5, 4, 2]),
        "gru": network(nn.GRU(6, 8, 2, batch_first=True, bidirectional=True)),
        "tanh": network(nn.RNN(6, 8, bias=False)),
        "relu": network(nn.RNN(6, 8, 2, nonlinearity="relu")),
    }
    healthy, spoiled = {}, {}
    for name, (forward, backward) in pairs.items():
        healthy[name], healthy[name, "backward"] = forward, backward
    for name, side, results in (("lstm", 0, (0, 1, 2)), ("tanh", 1, (0, 1, 3, 4))):
        for result, spoil in zip(results, itertools.cycle(SPOILS)):
            operator = "_cudnn_rnn" + "_backward" * side
            spoiled[name, result, spoil] = Spoil(pairs[name][side], operator, spoil, result)
    spoiled["projection"] = Spoil(pairs["lstm"][1], "_cudnn_rnn_backward", SPOILS[0], 22)
    expected = {**dict.fromkeys(healthy, "rounding"), **dict.fromkeys(spoiled, "wrong")}
    assert verdicts({**healthy, **spoiled}) == expected


def dropping_gru(x, hx, weights, kept):
    """Bidirectional. kept[i] is the mask of the input of direction i + 2."""
    last = []
    for layer in range(len(weights) // 8):
        parts = []
        for i in (2 * layer, 2 * layer + 1):
            steps = (x * kept[i - 2] / 0.5 if layer else x).unbind()
            h, ys = hx[i], []
            for step in steps[::-1] if i % 2 else steps:
                h = torch.gru_cell(step, h, *weights[4 * i : 4 * i + 4])
                ys.append(h)
            parts.append(torch.stack(ys[::-1] if i % 2 else ys))
            last.append(h)
        x = torch.cat(parts, 2)
    return [x, torch.stack(last)]


def with_dropout(keeps=0.5, shown=lambda kept: kept):
    module = nn.GRU(6, 8, 3, bidirectional=True, dropout=0.5)
    x, hx = torch.randn(5, 3, 6, requires_grad=True), torch.randn(6, 3, 8, requires_grad=True)
    kept = torch.rand(4, 5, 3, 16) < keeps
    outputs = dropping_gru(x, hx, module._flat_weights, kept)
    return cudnn_passes(cudnn_arguments(module, x, [hx]), outputs, shown(kept))


def test_dropout_between_layers_is_judged_given_the_draw(monkeypatch):
    def forward_kernel(given, weights, _layers):
        return dropping_gru(given["input"] * 0, given["hx"] * 0, weights, KERNEL.draw)[0]

    monkeypatch.setattr(rnn_draw, "forward_kernel", forward_kernel)
    calls = dict(zip(("forward", "backward"), with_dropout(), strict=True))
    calls["spoiled"] = Spoil(calls["backward"], "_cudnn_rnn_backward", SPOILS[0])
    calls["other draw"], _ = with_dropout(shown=lambda kept: kept.flip(0))
    calls["rate"], _ = with_dropout(keeps=0.9)
    _, calls["no forward"] = with_dropout()
    assert list(verdicts(calls).values()) == ["rounding"] * 2 + ["wrong"] * 3 + ["incomplete"]


def test_a_network_that_magnifies_rounding_is_undecided():
    module = nn.RNN(1, 32, bias=False)
    nn.init.normal_(module.weight_hh_l0)
    x, hx = torch.zeros(80, 1, 1, requires_grad=True), torch.randn(1, 1, 32, requires_grad=True)
    forward, _ = cudnn_passes(cudnn_arguments(module, x, [hx]), list(module(x, hx)))
    verdict, note = findings({0: forward})[0]
    assert verdict == "incomplete"
    assert "magnify" in note


def lstm_cell(dtype):
    sums = [torch.randn(shape).to(dtype) for shape in ((9, 32), (9, 32), 32, 32)]
    cx, dh = torch.randn(2, 9, 8).to(dtype)
    total = sum(it.float() for it in sums).requires_grad_()
    i, f, g, o = total.chunk(4, 1)
    gates, c = [i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()], cx.float().requires_grad_()
    cy = gates[1] * c + gates[0] * gates[2]
    results = [gates[3] * cy.tanh(), cy, torch.cat(gates, 1)]
    dgates, dc = torch.autograd.grad(results[0], [total, c], dh.float())
    given = dict(
        zip(("input_gates", "hidden_gates", "input_bias", "hidden_bias"), sums, strict=True)
    )
    given.update(cx=cx, cy=cy, workspace=results[2], grad_hy=dh, grad_cy=None, has_bias=True)
    return given, [it.to(dtype) for it in results], (dgates, dc, dgates.sum(0))


def gru_cell():
    x, h, hx = (torch.randn(9, width, requires_grad=True) for width in (24, 24, 8))
    (reset, update), dh = (x + h)[:, :16].sigmoid().chunk(2, 1), torch.randn(9, 8)
    new = (x[:, 16:] + reset * h[:, 16:]).tanh()
    results = [(1 - update) * new + update * hx, torch.cat([reset, update, new, hx, h[:, 16:]], 1)]
    gradients = torch.autograd.grad(results[0], [x, h, hx], dh)
    given = {"input_gates": x, "hidden_gates": h, "hx": hx, "grad_hy": dh, "has_bias": True}
    sums = [it.sum(0) for it in gradients[:2]]
    return {**given, "workspace": results[1]}, results, [*gradients, *sums]


def test_fused_cells():
    lstm, gru = lstm_cell(torch.float32), gru_cell()
    healthy, spoiled = {}, {}
    for name, given, results in (
        ("_thnn_fused_lstm_cell", *lstm_cell(torch.bfloat16)[:2]),
        ("_thnn_fused_lstm_cell_backward_impl", lstm[0], lstm[2]),
        ("_thnn_fused_gru_cell", *gru[:2]),
        ("_thnn_fused_gru_cell_backward", gru[0], gru[2]),
    ):
        healthy[name] = call_of(name, given, results)
        for result in range(len(results)):
            spoiled[name, result] = Spoil(healthy[name], name, SPOILS[0], result)
    expected = {**dict.fromkeys(healthy, "rounding"), **dict.fromkeys(spoiled, "wrong")}
    assert verdicts({**healthy, **spoiled}) == expected


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="it needs oneDNN")
def test_onednn_lstm(program):
    def step(module):
        y, (_, c) = module(torch.randn(5, 3, 6, requires_grad=True))
        losses.append(y.square().sum() + c.sum())
        losses[-1].backward(retain_graph=True)  # The workspace that it writes to lives on.

    plain, losses = nn.LSTM(6, 8, bias=False), []
    spoiled = {
        (operator, result): Spoil(lambda: step(plain), operator, SPOILS[0], result)
        for operator, results in (
            ("mkldnn_rnn_layer", (0, 2)),
            ("mkldnn_rnn_layer_backward", (0, 2)),
        )
        for result in results
    }
    assert judging.verdicts(spoiled) == dict.fromkeys(spoiled, "wrong")
    deep = nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True)
    with firstdiff.record("b.h5", quiet=True):
        step(plain), step(deep)
    report = program.replay("b.h5")
    assert all(layer["judged"] for layer in report["layers"])


def test_a_fault_is_named_though_the_kernel_changes_an_input_as_cudnn_does(program, monkeypatch):
    x, reserve = torch.randn(9), torch.randn(9)
    monkeypatch.setitem(row_of("aten::atan2").traits, "spoils", ["other"])
    with (
        Planted("atan2", lambda result: (result.add_(1), reserve.zero_())),
        firstdiff.record("b.h5", quiet=True) as recording,
    ):
        torch.atan2(x, reserve)
    assert recording.summary()["first_divergence"]["verdict"] == "wrong", recording.report
