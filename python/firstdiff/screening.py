"""Finding the pieces of a large output that are plainly right, which the program need not see."""

from __future__ import annotations

import math
import threading
from typing import Iterable

import torch

# For NaN and the infinities: each is near nothing but itself.
_STAND_INS = (math.pi * 1e307, math.pi * 1e306, -math.pi * 1e306)


def is_finite(values: torch.Tensor) -> bool:
    return not values.is_floating_point() or math.isfinite(float(values.sum()))


def root_mean_square(pieces: Iterable[torch.Tensor]) -> float:
    """Of the values whose squares are finite."""
    total, count = 0.0, 0
    for piece in pieces:
        values = piece.double().reshape(-1)
        norm = float(values.norm())  # Unlike dot(), it starts no threads of a BLAS library.
        squares = norm * norm
        finite = values.numel()
        if not math.isfinite(squares):
            each = values * values
            finite = int((each * 0).add_(1).nansum())
            squares = float(each.nan_to_num_(0, 0).sum())
        total, count = total + squares, count + finite
    return math.sqrt(total / count) if count > 0 and math.isfinite(total) else 0.0


class Screen(threading.local):
    """Passes a piece only if the referee would pass every element, whatever moving the inputs
    showed. `allowance` is relative to an element's magnitude plus the root mean square."""

    def __init__(self, allowance: float) -> None:
        self._allowance = allowance
        self._room: torch.Tensor | None = None  # New pages would cost more than the arithmetic.

    def passes(self, actual: torch.Tensor, exact: torch.Tensor, rms: float, finite: bool) -> bool:
        """`finite` says whether all of `exact` is."""
        if not actual.is_floating_point():
            return actual.dtype == exact.dtype and torch.equal(actual, exact)
        count = exact.numel()
        if self._room is None or self._room.shape[1] < count or self._room.device != exact.device:
            self._room = torch.empty([2, count], dtype=torch.float64, device=exact.device)
        found, wanted = (row[:count].view(exact.shape) for row in self._room)
        found.copy_(actual)
        wanted.copy_(exact)
        if not finite:
            found.nan_to_num_(*_STAND_INS)
            wanted.nan_to_num_(*_STAND_INS)
        # Any NaN or infinity that is left makes the largest excess one too.
        found.sub_(wanted).abs_().sub_(wanted.abs_(), alpha=self._allowance)
        limits = torch.finfo(actual.dtype)
        underflow = limits.tiny * limits.eps / 2 if self._allowance > 0 else 0
        return float(found.max()) <= self._allowance * rms + underflow
