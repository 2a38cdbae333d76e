"""Finding the pieces of a large output that are plainly right, which the program need not see."""

from __future__ import annotations

import math
from typing import Iterable

import torch


def is_finite(values: torch.Tensor) -> bool:
    return not values.is_floating_point() or math.isfinite(float(values.sum()))


def root_mean_square(pieces: Iterable[torch.Tensor]) -> float:
    """Of the values whose squares are finite."""
    total, count = 0.0, 0
    for piece in pieces:
        values = piece.double().reshape(-1)
        squares = float(values.dot(values))
        if not math.isfinite(squares):
            values = values[(values * values).isfinite()]
            squares = float(values.dot(values))
        total, count = total + squares, count + values.numel()
    return math.sqrt(total / count) if count > 0 and math.isfinite(total) else 0.0


def is_plainly_right(
    actual: torch.Tensor, exact: torch.Tensor, allowance: float, rms: float
) -> bool:
    """Only if the referee would pass every element, whatever moving the inputs showed."""
    if not actual.is_floating_point():
        return actual.dtype == exact.dtype and torch.equal(actual, exact)
    limits = torch.finfo(actual.dtype)
    underflow = limits.tiny * limits.eps / 2 if allowance > 0 else 0
    wide = actual.to(torch.float64, copy=True)
    if not is_finite(exact):
        same = ~exact.isfinite() & ((wide == exact) | (wide.isnan() & exact.isnan()))
        wide, exact = wide.masked_fill_(same, 0), exact.masked_fill(same, 0)
    # Any NaN or infinity that is left makes the largest excess one too.
    excess = wide.sub_(exact).abs_().sub_(exact.abs(), alpha=allowance)
    return float(excess.max()) <= allowance * rms + underflow
