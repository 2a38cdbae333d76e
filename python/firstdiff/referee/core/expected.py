"""What a result should be, and how far from that it may lie."""

from __future__ import annotations

from typing import NamedTuple

import torch

from firstdiff.tensors.dtypes import FLOAT8S, working_dtype

# The program rounds float64 to 16 bits directly, but PyTorch goes through float32.
_MARGIN = 1 - 2**-6


class Expected(NamedTuple):
    """An element is right if it is what some number within `slack` of `value` rounds to."""

    value: torch.Tensor
    slack: torch.Tensor | float = 0.0  # Where it is infinite, any value is right.
    note: str = ""
    doubt: str = ""  # If not empty, a failure proves nothing, for this reason.
    precision: str = ""  # If not empty, this lower precision explains a failure.


def right_elements(actual: torch.Tensor, expected: Expected) -> torch.Tensor:
    """A mask of the elements that the program is sure to pass too."""
    value = expected.value
    if not actual.is_floating_point():
        return actual == value
    slack = expected.slack * _MARGIN
    # 16-bit floats are compared in float32, since old releases cannot compare them.
    wide = working_dtype(actual.dtype)
    ends = value - slack, value + slack
    if actual.dtype in FLOAT8S:  # A result may saturate, whatever this release's own cast does.
        limits = torch.finfo(actual.dtype)
        ends = ends[0].clamp(limits.min, limits.max), ends[1].clamp(limits.min, limits.max)
    low, high = (end.to(actual.dtype).to(wide) for end in ends)
    found = actual.to(wide)
    within = (found >= low) & (found <= high)
    is_finite = value.isfinite()  # Old releases have no `where` for bools.
    return (is_finite & (within | (slack == float("inf")))) | ~(is_finite | found.isfinite())


def fits(actual: torch.Tensor, expected: Expected) -> bool:
    return bool(right_elements(actual, expected).all())
