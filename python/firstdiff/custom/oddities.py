"""Finds what is amiss in a custom kernel's results without a reference."""

from __future__ import annotations

import math
from typing import Iterator, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.custom.observation import Oddity
from firstdiff.tensors.dtypes import COMPUTED_FLOATS, roundoff_of
from firstdiff.tensors.marks import MOST_BYTES, never_written
from firstdiff.tensors.pieces import count_of

Results = Sequence["torch.Tensor | None"]
_ROUNDINGS = 16


def _floats(results: Results) -> Iterator[tuple[int, torch.Tensor]]:
    for number, it in enumerate(results):
        if (
            it is not None
            and it.dtype in COMPUTED_FLOATS
            and 0 < it.numel() * it.element_size() <= MOST_BYTES
        ):
            yield number, it.detach()


def _oddity(kind: str, number: int, result: torch.Tensor, mask: torch.Tensor, what: str) -> Oddity:
    count, position = int(mask.sum()), int(mask.reshape(-1).to(torch.uint8).argmax())
    index = [
        position // count_of(result.shape[i + 1 :]) % size for i, size in enumerate(result.shape)
    ]
    sentence = f"{count} of {mask.numel()} elements of result {number} {what}, from {index} on."
    return Oddity(kind, number, mask, count, position, float(result[tuple(index)]), sentence)


def has_finite_operands(call: Call) -> bool:
    """An operand that is too large to look at may hold anything."""
    tensors = [
        it for _, it in call.tensors() if it.numel() and (it.is_floating_point() or it.is_complex())
    ]
    floats = [it for _, it in _floats(tensors)]
    return (
        len(floats) == len(tensors)
        and all(math.isfinite(it) for it in call.arguments.values() if isinstance(it, float))
        and all(bool(it.isfinite().all()) for it in floats)
    )


def unwritten_in(results: Results) -> Oddity | None:
    """A result that is written in part comes first, since one that is not may be unwanted."""
    found = []
    for number, result in _floats(results):
        mask = never_written(result)
        if mask is not None:
            found.append(_oddity("unwritten", number, result, mask, "were never written"))
    return min(found, key=lambda it: it.elements == it.mask.numel(), default=None)


def nans_in(results: Results) -> Oddity | None:
    for number, result in _floats(results):
        mask = result.isnan()
        if mask.any():
            return _oddity("nan", number, result, mask, "are NaN, though all operands were finite")
    return None


def _typical(values: torch.Tensor) -> float:
    finite = values.float().nan_to_num(0, 0, 0)
    return float(finite.norm()) / math.sqrt(finite.numel())


def _beyond_reordering(call: Call, one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Atomic sums add in any order. Each element is taken for a sum of its share of the largest
    operand, whose terms may cancel, and whose partial sums are rounded to the result's dtype."""
    operands = [it for _, it in _floats([tensor for _, tensor in call.tensors()])]
    terms = max([1.0] + [it.numel() / one.numel() for it in operands])
    sums = _typical(one) + math.sqrt(terms) * max(map(_typical, operands), default=0.0)
    share = _ROUNDINGS * roundoff_of(one.dtype) * math.sqrt(max(terms, _ROUNDINGS))
    one, other = one.double(), other.double()
    allowed = share * (torch.minimum(one.abs(), other.abs()) + sums)
    return ((one - other).abs() > allowed) | (one.isnan() != other.isnan())


def difference_of_repeats(
    call: Call, first: Results, second: Results, is_exact: bool
) -> Oddity | None:
    """`call` has both runs' operands. With `is_exact`, the kernel has no atomic operations."""
    for number, one in _floats(first):
        other = second[number] if number < len(second) else None
        if other is None or other.shape != one.shape:
            continue
        mask = (one != other) & ~(one.isnan() & other.isnan())
        if not is_exact and mask.any():
            mask = _beyond_reordering(call, one, other)
            # An atomic counter hands out places in any order, and so permutes the results.
            ordered = (it.detach().reshape(-1).sort().values for it in (one, other))
            mask &= bool(mask.any()) and bool(_beyond_reordering(call, *ordered).any())
        if mask.any():
            return _oddity(
                "unstable", number, one, mask, "differ between two runs on the same operands"
            )
    return None
