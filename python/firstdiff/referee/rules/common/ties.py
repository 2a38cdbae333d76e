"""Helpers for the rules that accept any one of several results."""

from __future__ import annotations

from typing import Iterable

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling
from firstdiff.referee.core.expected import right_elements


def same(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Marks the elements that are equal, or both NaN."""
    return (left == right) | ((left != left) & (right != right))


def comparable(values: torch.Tensor) -> torch.Tensor:
    """Converts to a dtype that every release can sort and gather, and that is exact."""
    return values.to(torch.float64 if values.is_floating_point() else torch.int64)


def exactly(value: torch.Tensor, result: torch.Tensor, note: str = "") -> Expected:
    """`value` has an element for each of the result's."""
    if not value.is_floating_point():
        value = value.to(result.dtype)
    return Expected(value.reshape(result.shape), 0.0, note)


def counting(length: int) -> torch.Tensor:
    return torch.arange(length, dtype=torch.int64, device="cpu")


def points_to(lines: torch.Tensor, indices: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Marks the indices along the last axis that lie within the line and point to that value."""
    inside = indices.clamp(0, lines.shape[-1] - 1)
    return (indices == inside) & same(lines.gather(-1, inside), values)


def used_once(indices: torch.Tensor, length: int) -> torch.Tensor:
    """Marks the indices that occur only once along the last axis."""
    inside = indices.clamp(0, length - 1)
    uses = indices.new_zeros([*indices.shape[:-1], length])
    return uses.scatter_add_(-1, inside, (indices == inside).long()).gather(-1, inside) == 1


def nearest_ruling(case: Case, rulings: Iterable[Ruling]) -> Ruling:
    """The first ruling that the results satisfy, or else the one with the fewest wrong elements."""
    failures = []
    for ruling in rulings:
        wrong = sum(int((~right_elements(case.results[at], it)).sum()) for at, it in ruling.items())
        if wrong == 0:
            return ruling
        failures.append((wrong, ruling))
    return min(failures, key=lambda it: it[0])[1]
