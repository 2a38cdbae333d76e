"""Draws are judged by their range and by how well they fit their distribution."""

from functools import partial

import torch
from judging import Spoil
from rule_cases import FLOATS, last_row_zeroed, misjudged, on_copies, scaled, spoils

from firstdiff.referee.rules.sampling import samplers as samplers_rules
from firstdiff.tensors.pieces import Box

aten = torch.ops.aten


def samplers(dtype, shape):
    """By operator, and by a name for the case."""

    def between(low, high):
        return torch.empty(shape).uniform_(low, high).to(dtype)

    blank = torch.zeros(shape, dtype=dtype)
    found = {
        ("exponential_", ""): on_copies(aten.exponential_, blank, 3.0),
        ("exponential", ""): partial(aten.exponential, blank),
        ("cauchy_", ""): on_copies(aten.cauchy_, blank, 5.0, 0.5),
        ("log_normal_", ""): on_copies(aten.log_normal_, blank, 1.0, 2.0),
        ("geometric_", ""): on_copies(aten.geometric_, blank, 0.3),
        ("geometric_", "rare"): on_copies(aten.geometric_, blank, 1e-3),
        ("normal", ""): partial(torch.normal, between(3, 9), between(0, 1)),
        ("normal", "centred"): partial(torch.normal, 0.0, between(1, 2)),
        ("normal_functional", ""): partial(aten.normal_functional, blank, 2.0, 0.1),
        ("bernoulli", ""): partial(torch.bernoulli, between(0.5, 1.1).clamp(max=1)),
        ("poisson", ""): partial(torch.poisson, between(-1, 20).clamp(min=0)),
        ("poisson", "large"): partial(torch.poisson, between(3, 10).exp()),
    }
    if dtype.itemsize > 2 or blank.is_cuda:
        counts, chances = between(0, 9).exp().round(), between(-0.1, 1.1).clamp(0, 1)
        found["binomial", ""] = partial(torch.binomial, counts, chances)
        found["_standard_gamma", ""] = partial(torch._standard_gamma, between(-6, 6).exp())
        found["_sample_dirichlet", ""] = partial(torch._sample_dirichlet, between(0.5, 5))
        found["_sample_dirichlet", "sparse"] = partial(torch._sample_dirichlet, between(0.001, 0.1))
    return found


def healthy_draws(shape=(64, 64)):
    calls = {}
    for dtype in FLOATS:
        calls.update({(*name, dtype): call for name, call in samplers(dtype, shape).items()})
        x, weights = torch.randn(shape).to(dtype), torch.randn(shape).mul(3).softmax(-1).to(dtype)
        weights[:, ::3] = 0
        for count, replaces in ((1, False), (shape[1], False), (50, True)):
            calls["classes", count, dtype] = partial(torch.multinomial, weights, count, replaces)
        for p, trains in ((1.0, True), (0.3, False)):
            calls["dropout", p, dtype] = partial(aten.native_dropout, x, p, trains)
        for trains in (True, False) if dtype != torch.float16 or x.is_cuda else ():
            calls["rrelu", trains, dtype] = on_copies(aten.rrelu_with_noise, x, x, 0.1, 0.4, trains)
        if x.is_cuda:
            calls["fused dropout", dtype] = partial(aten._fused_dropout, x, 0.7)
    calls["whole geometric"] = on_copies(aten.geometric_, torch.zeros(shape, dtype=torch.long), 0.1)
    calls["wide uniform"] = on_copies(aten.uniform_, torch.zeros(shape), 0, torch.finfo().max)
    calls["complex normal"] = partial(torch.randn, shape, dtype=torch.complex64)
    calls["complex uniform"] = partial(torch.rand, shape, dtype=torch.complex64)
    calls["integers"] = partial(
        aten.randint_like, torch.zeros(shape), torch.tensor(7, device="cpu")
    )
    calls["one class"] = partial(torch.multinomial, torch.ones(1), 1)
    calls["no spread"] = partial(torch.normal, torch.randn(9), torch.zeros(9))
    calls["one draw"] = partial(torch.poisson, torch.tensor(3.0))
    return calls


def test_healthy_draws_pass():
    torch.manual_seed(0)
    assert misjudged(healthy_draws()) == {}


def first_set_to(value):
    def change(result):
        result.view(-1)[0] = value
        return result

    return change


def test_draws_that_do_not_fit_are_found():
    torch.manual_seed(0)
    calls = {}
    for (operator, name), call in samplers(torch.float32, (16, 256)).items():
        calls[operator, name, "zeros"] = Spoil(call, operator, last_row_zeroed)
        calls[operator, name, "NaN"] = Spoil(call, operator, first_set_to(torch.nan))
    many = torch.ones(100_000)
    for operator, call in {
        "exponential_": on_copies(aten.exponential_, many),
        "normal": partial(torch.normal, many * 0, many),
        "_standard_gamma": partial(torch._standard_gamma, many[:20_000] * 9),
    }.items():
        calls[operator, "scaled"] = Spoil(call, operator, scaled)
    coins = partial(torch.bernoulli, torch.full((4096,), 0.6))
    calls["the wrong side"] = Spoil(coins, "bernoulli", lambda it: 1 - it)
    calls["no variance"] = Spoil(
        partial(torch.poisson, many[:500] * 9), "poisson", lambda it: it * 0 + 9
    )
    x = torch.randn(16, 64)
    leaky = on_copies(aten.rrelu_with_noise, x, x, 0.1, 0.4, True)
    calls.update(spoils("rrelu", leaky, "rrelu_with_noise"))
    calls.update(spoils("rrelu", leaky, "rrelu_with_noise", result=1))
    calls.update(spoils("dropout", partial(aten.native_dropout, x, 0.5, False), "native_dropout"))
    assert misjudged(calls) == {}


def test_a_large_call_is_judged_in_pieces(monkeypatch):
    monkeypatch.setattr(samplers_rules, "_MOST_AT_ONCE", 100)
    monkeypatch.setattr(
        samplers_rules, "pieces_of", lambda shape: [Box((it, 0), (4, 64)) for it in (0, 4)]
    )
    torch.manual_seed(0)
    call = partial(torch.normal, torch.arange(8.0)[:, None] * 100, torch.ones(8, 64))
    assert misjudged({"healthy": call, "zeros": Spoil(call, "normal", last_row_zeroed)}) == {}


def test_classes_that_do_not_fit_are_found():
    torch.manual_seed(0)
    weights = torch.randn(32, 1000).mul(3).softmax(-1)
    masked = weights.index_fill(1, torch.tensor([7]), 0)
    anyhow = torch.rand(32, 1000).argsort(1)

    def spoil(weights, count, replaces, change):
        return Spoil(partial(torch.multinomial, weights, count, replaces), "multinomial", change)

    calls = {
        "out of range": spoil(weights, 1, False, first_set_to(1000)),
        "no weight": spoil(masked, 1, False, first_set_to(7)),
        "repeated": spoil(weights, 3, False, lambda it: it[:, [0, 1, 0]]),
        "weights ignored": spoil(weights, 1, False, lambda _: anyhow[:, :1]),
        "ignored in one row": spoil(weights[0], 20, False, lambda _: anyhow[0, :20]),
        "ignored with replacement": spoil(weights[0], 50, True, lambda _: anyhow[0, :50]),
        "always the likeliest": spoil(
            weights[0], 200, True, lambda it: it * 0 + weights[0].argmax()
        ),
        "always the first": spoil(torch.ones(64, 10), 1, False, torch.zeros_like),
    }
    assert misjudged(calls) == {}
