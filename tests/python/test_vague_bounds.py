"""Where the worst case of rounding leaves a result open, a result that is far off is not passed."""

from functools import partial

import torch
from judging import Spoil, verdicts
from rule_cases import misjudged, one_moved

DRIVERS = ("gels", "gelsy", "gelsd")


def with_condition(size, digits):
    left, right = (torch.linalg.qr(torch.randn(size, size))[0] for _ in range(2))
    return left * torch.logspace(0, -digits, size) @ right


def solvers(matrix):
    right_side = torch.randn(len(matrix), 2)
    calls = {it: partial(torch.linalg.lstsq, matrix, right_side, driver=it) for it in DRIVERS}
    return {**calls, "pinv": partial(torch.linalg.pinv, matrix)}


def test_ill_conditioned_solutions():
    torch.manual_seed(0)
    healthy = {
        (size, digits, name): call
        for size in (8, 60)
        for digits in (4, 5, 6, 8)
        for name, call in solvers(with_condition(size, digits)).items()
    }
    assert misjudged(healthy) == {}
    times = torch.linspace(0, 1, 60)
    covariance = (-10 * (times[:, None] - times) ** 2).exp() + torch.eye(60) / 1000
    spoiled = {
        name: Spoil(call, "linalg_pinv" if name == "pinv" else "linalg_lstsq", lambda x: 1.5 * x)
        for name, call in solvers(covariance).items()
    }
    assert set(verdicts(spoiled).values()) <= {"incomplete", "wrong"}


def test_a_cutoff_that_was_ignored():
    torch.manual_seed(0)
    matrix = torch.randn(60, 3) @ torch.randn(3, 60)
    calls, uncut = solvers(matrix), torch.linalg.pinv(matrix, rtol=0)
    calls["uncut"] = Spoil(calls["pinv"], "linalg_pinv", lambda _: uncut)
    calls["rank"] = Spoil(calls["gelsd"], "linalg_lstsq", lambda rank: rank + 50, result=2)
    assert misjudged(calls) == {}


def test_the_gradient_of_a_long_ctc():
    torch.manual_seed(0)
    targets, scores = torch.randint(1, 30, (1, 100)), torch.randn(800, 1, 30)

    def step(scores):
        leaf = scores.log_softmax(-1).requires_grad_()
        torch.nn.functional.ctc_loss(leaf, targets, [800], [100]).backward()

    found = verdicts(
        {
            "healthy": partial(step, scores),
            "equal steps": partial(step, scores[:1].expand(800, 1, 30)),
            "spoiled": Spoil(partial(step, scores), "_ctc_loss_backward", largest_halved),
        }
    )
    assert found.pop("spoiled") in ("incomplete", "wrong")
    assert set(found.values()) == {"rounding"}


def largest_halved(gradient):
    return torch.where(gradient == gradient.min(), gradient / 2, gradient)


def test_a_saturated_gate_in_16_bits():
    torch.manual_seed(0)
    calls = {}
    for dtype in (torch.float16, torch.bfloat16):
        weights, x = torch.randn(16, 64).to(dtype), (30 * torch.randn(16, 128)).to(dtype)
        call = calls[dtype] = partial(torch.ops.aten.glu_backward, weights, x, 1)
        calls[dtype, "scaled"] = Spoil(call, "glu_backward", lambda y: 1.04 * y)
        calls[dtype, "moved"] = Spoil(call, "glu_backward", one_moved)
    assert misjudged(calls) == {}
