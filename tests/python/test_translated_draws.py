"""Draws that are translated as long as their moments are likely."""

import torch
from judging import Spoil, gravest, layers_of, verdicts

CALLS = {
    "randn": lambda: torch.randn(40, 50),
    "normal_": lambda: torch.empty(40, 50, dtype=torch.bfloat16).normal_(3, 0.5),
    "rand": lambda: torch.rand(2000, dtype=torch.float16),
    "bernoulli_": lambda: torch.empty(2000).bernoulli_(0.9),
    "randint": lambda: torch.randint(0, 7, [2000]),
    "random_": lambda: torch.empty(2000).random_(10),
    "randperm": lambda: torch.randperm(100),
}


def test_healthy_draws_are_translated():
    torch.manual_seed(0)
    calls = {**CALLS, "complex": lambda: torch.randn(2000, dtype=torch.complex64)}
    for name, layers in layers_of(calls).items():
        assert (gravest(layers), layers[-1]["op"]) == ("rounding", "drawn"), name


def test_a_sampler_that_leaves_zeros_is_wrong():
    spoiled = {name: Spoil(call, name, torch.zeros_like) for name, call in CALLS.items()}
    spoiled["mask"] = Spoil(
        lambda: torch.native_dropout(torch.zeros(2000), 0.1, True),
        "native_dropout",
        torch.zeros_like,
        1,
    )
    assert verdicts(spoiled) == dict.fromkeys(spoiled, "wrong")
