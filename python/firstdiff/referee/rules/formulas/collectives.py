"""Collectives, as recording/collectives/windows.py writes them down.

For each result, `given` has what the ranks gave. `results` has what they all got, if that differs.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Callable

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.core.expected import fits, right_elements
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype

_KINDS = "all_gather all_reduce all_to_all broadcast gather reduce reduce_scatter scatter"
# Integers wrap around, so the order of these steps does not matter.
_EXACT_STEPS: dict[str, Callable[[Any, Any], torch.Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "min": torch.min,
    "max": torch.max,
    "band": torch.bitwise_and,
    "bor": torch.bitwise_or,
    "bxor": torch.bitwise_xor,
}
_UNSETTLED = "it does not fit its operands, but an earlier collective may have been writing them"


@judges(*(f"collective::{kind}" for kind in _KINDS.split()))
def _collective(case: Case) -> Ruling:
    given, ruling = case.given, {}
    for number, (terms, results) in enumerate(zip(given["given"], given["results"])):
        expected = _reduced(terms, given["reduction"], given["factors"])
        if results and results[0].is_floating_point():
            expected = _agreed(expected, results)
        if not fits(case.results[number], expected):
            note = "; ".join(filter(None, [_place(given), expected.note]))
            expected = expected._replace(note=note, doubt=_UNSETTLED if given["unsettled"] else "")
        ruling[number] = expected
    return ruling


def _place(given: dict[str, Any]) -> str:
    window, windows = given["window"]
    place = f"this is rank {given['rank']} in a group of {len(given['factors'])}"
    return place + (f", and window {window + 1} of {windows}" if windows > 1 else "")


def _reduced(terms: list[torch.Tensor], reduction: str, factors: list[float]) -> Expected:
    dtype = terms[0].dtype
    if reduction == "copy":
        return Expected(terms[0].double() if dtype.is_floating_point else terms[0])
    if not dtype.is_floating_point and reduction in _EXACT_STEPS:
        return Expected(functools.reduce(_EXACT_STEPS[reduction], terms))
    if dtype.is_floating_point:
        wide = torch.stack(terms).double()
        if reduction in ("min", "max"):
            value = functools.reduce(_EXACT_STEPS[reduction], wide.unbind())
            return _open_where(value.isnan(), value, torch.zeros_like(value))
        if reduction == "product":
            return _product(wide, dtype)
        if reduction in ("sum", "avg", "premul_sum"):
            return _sum(
                wide, dtype, [1 / len(terms)] * len(terms) if reduction == "avg" else factors
            )
    raise UndecidedError(f"the back ends do not define '{reduction}' alike for {dtype}")


def _growth(dtype: torch.dtype, roundings: int) -> float:
    """The relative error after so many roundings, in the collective and in the reference."""
    return math.expm1(roundings * (roundoff_of(dtype) + roundoff_of(torch.float64)))


def _underflow(dtype: torch.dtype) -> float:
    """What one step may lose near zero, where a thread may also flush subnormals."""
    return least_subnormal(dtype) + torch.finfo(working_dtype(dtype)).tiny


def _sum(terms: torch.Tensor, dtype: torch.dtype, factors: list[float]) -> Expected:
    """A ring or a tree adds the terms in any order, and rounds each partial sum to the dtype. NCCL
    rounds a factor and each term's product with it; gloo divides the sum."""
    count, is_scaled = len(terms), any(factor != 1 for factor in factors)
    scales = terms.new_tensor(factors).view(count, *[1] * (terms.dim() - 1))
    scaled, growth = terms * scales, _growth(dtype, count - 1 + 2 * is_scaled)
    slack = growth * scaled.abs().sum(0) + (count - 1 + count * is_scaled) * _underflow(dtype)
    if is_scaled:  # The factor may be subnormal in the dtype.
        slack += least_subnormal(dtype) * terms.abs().sum(0)
    largest = torch.max(terms.abs(), scaled.abs()).sum(0) * (1 + growth)
    may_overflow = (largest > torch.finfo(dtype).max) & terms.isfinite().all(0)
    return _open_where(may_overflow & (count > 2 or is_scaled), scaled.sum(0), slack)


def _product(terms: torch.Tensor, dtype: torch.dtype) -> Expected:
    steps, value = len(terms) - 1, terms.prod(0)
    largest = terms.abs().clamp(min=1).prod(0) * (1 + _growth(dtype, steps))
    slack = _growth(dtype, steps) * value.abs() + steps * _underflow(dtype) * largest
    may_overflow = (largest > torch.finfo(dtype).max) & terms.isfinite().all(0)
    return _open_where(may_overflow & (steps > 1), value, slack)


def _open_where(is_open: torch.Tensor, value: torch.Tensor, slack: torch.Tensor) -> Expected:
    """Any result is right where `is_open`, since it depends on the order of the steps."""
    slack = slack.masked_fill(~value.isfinite(), 0).masked_fill(is_open, math.inf)
    return Expected(value.masked_fill(is_open, 0), slack)


def _agreed(expected: Expected, results: list[torch.Tensor]) -> Expected:
    """All ranks must get one value. Where they got several that rounding explains, the right one is
    that of the most ranks, or else the nearest to the exact one."""
    values = torch.stack(results).double()
    is_right = torch.stack([right_elements(it, expected) for it in results]) & values.isfinite()
    votes = torch.stack([(values == it).sum(0) for it in values]) * is_right
    distances = (values - expected.value).abs().masked_fill(votes < votes.max(0)[0], math.inf)
    chosen = values.gather(0, distances.argmin(0, keepdim=True))[0]
    is_split = (is_right & (values != chosen)).any(0)
    if not is_split.any():
        return expected
    slack = torch.as_tensor(expected.slack, dtype=values.dtype, device=values.device)
    return Expected(
        torch.where(is_split, chosen, expected.value),
        slack.expand_as(chosen).masked_fill(is_split, 0),
        "the ranks' results differ, by no more than the order of a sum explains",
    )
