"""Random operators. A replay takes what was drawn as an operand.

The op checks only the range of the draws. So these translators test their mean and variance, and
leave a call that fails the test to the rules in referee/rules/sampling/.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import leading, require
from firstdiff.translate.arithmetic import formula
from firstdiff.translate.foreach import for_each
from firstdiff.translate.registry import Drawn, Results, Translation, translates, with_in_place

# Box and Muller's method reaches 8.7 standard deviations from 54 random bits.
_MOST_DEVIATIONS = 9
_SAMPLE = 1 << 16
_USUAL_DEVIATIONS = 6

# Each part of a complex result lies in the range that a real result would.
DRAWN_PART_BY_PART = (
    *with_in_place("uniform", "normal"),
    "rand",
    "rand_like",
    "randn",
    "randn_like",
)


def _require_moments(
    draws: torch.Tensor, mean: float, deviation: float, are_bits: bool = False
) -> None:
    if draws.numel() == 0 or deviation == 0:
        return
    sample = draws.detach().reshape(-1)[:: draws.numel() // _SAMPLE | 1].cpu()
    sample = torch.view_as_real(sample).reshape(-1) if sample.is_complex() else sample
    scores = (sample.double() - mean) / deviation
    rounding = torch.finfo(sample.dtype).eps if sample.is_floating_point() else 0
    usual = _USUAL_DEVIATIONS / math.sqrt(len(scores)) + 4 * rounding
    require(abs(float(scores.mean())) <= usual)
    require(are_bits or abs(float((scores * scores).mean()) - 1) <= usual * math.sqrt(2))


def _require_bit_rate(draws: torch.Tensor, p: float) -> None:
    _require_moments(draws, p, math.sqrt(p * (1 - p)), are_bits=True)


def _drawn(results: Results, low: Any, high: Any, whole: bool = False) -> Translation:
    attributes = {"min": float(low), "max": float(high), "whole": whole}
    return Translation("drawn", [Drawn(results[0])], results, attributes)


def _scaled(results: Results, low: float, high: float) -> Translation:
    """For values that were scaled and shifted into a range, with a few roundings on the way."""
    limits = torch.finfo(results[0].dtype)
    margin = 2 * limits.eps * (abs(low) + abs(high)) + limits.tiny
    require(max(-low, high) + margin <= limits.max)
    return _drawn(results, low - margin, high + margin)


@translates(*with_in_place("bernoulli"))
def _bernoulli(call: Call, results: Results) -> Translation:
    p: Any = call.arguments.get("p")
    require(isinstance(p, float))
    _require_bit_rate(results[0], p)
    return _drawn(results, 0, int(p > 0), whole=True)


@translates(*with_in_place("uniform"), "rand", "rand_like")
def _uniform(call: Call, results: Results) -> Translation:
    low, high = call.arguments.get("from", 0), call.arguments.get("to", 1)
    _require_moments(results[0], low / 2 + high / 2, (high - low) / math.sqrt(12))
    return _drawn(results, 0, 1) if (low, high) == (0, 1) else _scaled(results, low, high)


@translates(*with_in_place("normal"), "randn", "randn_like")
def _normal(call: Call, results: Results) -> Translation:
    mean, spread = call.arguments.get("mean", 0), call.arguments.get("std", 1)
    require(not isinstance(mean, torch.Tensor) and not isinstance(spread, torch.Tensor))
    _require_moments(results[0], mean, spread / math.sqrt(2 if results[0].is_complex() else 1))
    return _scaled(results, mean - _MOST_DEVIATIONS * spread, mean + _MOST_DEVIATIONS * spread)


@translates(*with_in_place("random"), "randint", "randint_like")
def _integers(call: Call, results: Results) -> Translation:
    given = call.arguments
    low, end = given.get("low", given.get("from", 0)), given.get("high", given.get("to"))
    if end is None:  # As high as the dtype goes.
        return _drawn(results, low, 2**64, whole=True)
    require(isinstance(end, int))
    _require_moments(results[0], (low + end - 1) / 2, math.sqrt(((end - low) ** 2 - 1) / 12))
    return _drawn(results, low, end - 1, whole=True)


@translates("randperm")
def _permutation(call: Call, results: Results) -> Translation:
    count = call.arguments["n"]
    require(int(results[0].sum(dtype=torch.int64)) == count * (count - 1) // 2)
    return _drawn(results, 0, max(count - 1, 0), whole=True)


@translates("native_dropout")
def _dropout(call: Call, results: Results) -> Translation:
    x, p, train = leading(call, 3)
    y, mask = results
    require(p < 1 and train is not False)
    _require_bit_rate(mask, 1 - p)
    kept = formula("multiply_add", [x], y, 1 / (1 - p))
    kept.inputs = [x, Drawn(mask)]
    translation = for_each([kept, Translation("copy", [Drawn(mask)], [mask])])
    translation.names = ["y", "mask"]
    return translation
