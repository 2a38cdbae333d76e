"""Random operators. A replay never draws: it takes what was drawn as an operand."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls import Call
from firstdiff.translate.arguments import leading, require
from firstdiff.translate.arithmetic import formula
from firstdiff.translate.foreach import for_each
from firstdiff.translate.registry import Drawn, Results, Translation, translates, with_in_place

# Box and Muller's method reaches 8.7 standard deviations from 54 random bits.
_MOST_DEVIATIONS = 9

# Each part of a complex result lies in the range that a real result would.
DRAWN_PART_BY_PART = (
    *with_in_place("uniform", "normal"),
    "rand",
    "rand_like",
    "randn",
    "randn_like",
)


def _drawn(results: Results, low: Any, high: Any, whole: bool = False) -> Translation:
    attributes = {"min": float(low), "max": float(high), "whole": whole}
    return Translation("drawn", [Drawn(results[0])], results, attributes)


def _scaled(results: Results, low: float, high: float) -> Translation:
    """Values that were stretched and moved into a range, with a few roundings on the way."""
    limits = torch.finfo(results[0].dtype)
    margin = 2 * limits.eps * (abs(low) + abs(high)) + limits.tiny
    require(max(-low, high) + margin <= limits.max)
    return _drawn(results, low - margin, high + margin)


@translates(*with_in_place("bernoulli"))
def _bernoulli(call: Call, results: Results) -> Translation:
    p: Any = call.arguments.get("p")
    require(isinstance(p, float))
    return _drawn(results, 0, int(p > 0), whole=True)


@translates(*with_in_place("uniform"), "rand", "rand_like")
def _uniform(call: Call, results: Results) -> Translation:
    low, high = call.arguments.get("from", 0), call.arguments.get("to", 1)
    return _drawn(results, 0, 1) if (low, high) == (0, 1) else _scaled(results, low, high)


@translates(*with_in_place("normal"), "randn", "randn_like")
def _normal(call: Call, results: Results) -> Translation:
    mean, spread = call.arguments.get("mean", 0), call.arguments.get("std", 1)
    require(not isinstance(mean, torch.Tensor) and not isinstance(spread, torch.Tensor))
    return _scaled(results, mean - _MOST_DEVIATIONS * spread, mean + _MOST_DEVIATIONS * spread)


@translates(*with_in_place("random"), "randint", "randint_like")
def _integers(call: Call, results: Results) -> Translation:
    given = call.arguments
    low, end = given.get("low", given.get("from", 0)), given.get("high", given.get("to"))
    if end is None:  # As high as the dtype goes.
        return _drawn(results, low, 2**64, whole=True)
    require(isinstance(end, int))
    return _drawn(results, low, end - 1, whole=True)


@translates("randperm")
def _permutation(call: Call, results: Results) -> Translation:
    return _drawn(results, 0, max(call.arguments["n"] - 1, 0), whole=True)


@translates("native_dropout")
def _dropout(call: Call, results: Results) -> Translation:
    x, p, train = leading(call, 3)
    y, mask = results
    require(p < 1 and train is not False)
    kept = formula("multiply_add", [x], y, 1 / (1 - p))
    kept.inputs = [x, Drawn(mask)]
    translation = for_each([kept, Translation("copy", [Drawn(mask)], [mask])])
    translation.names = ["y", "mask"]
    return translation
