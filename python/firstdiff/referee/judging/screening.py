"""Finding the pieces of a large output that are plainly right, which the program need not see."""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.expected import Expected, fits
from firstdiff.tensors.dtypes import NARROW_FLOATS


def is_finite(values: torch.Tensor) -> bool:
    return not values.is_floating_point() or math.isfinite(float(values.sum()))


def passes(actual: torch.Tensor, exact: torch.Tensor, allowance: float, typical: float) -> bool:
    """`allowance` is relative to an element's size plus the typical one."""
    if not actual.is_floating_point():
        return actual.dtype == exact.dtype and torch.equal(actual, exact)
    if allowance == 0:
        same = actual.double() == exact
        return bool(same.all()) or bool((same | (exact.isnan() & actual.float().isnan())).all())
    # Most 16-bit results are the reference rounded, which is far quicker to see.
    if actual.dtype in NARROW_FLOATS and exact.to(actual.dtype).float().equal(actual.float()):
        return True
    return fits(actual, Expected(exact, exact.abs().add_(typical).mul_(allowance)))
