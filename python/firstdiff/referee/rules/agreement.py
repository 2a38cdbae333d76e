"""A rule's own look at a result, where what it rules depends on whether that fits."""

from __future__ import annotations

import torch


def roundoff_of(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) / 2


def underflow_of(dtype: torch.dtype) -> float:
    """Half of the smallest subnormal number."""
    return float(torch.finfo(dtype).tiny) * roundoff_of(dtype)


def agrees(result: torch.Tensor, value: torch.Tensor, slack: torch.Tensor) -> torch.Tensor:
    """For each element, whether a number within the slack of the value rounds to it."""
    low, high = ((value + side * slack).to(result.dtype).double() for side in (-1, 1))
    wide = result.double()
    both_nan = torch.isnan(wide) & torch.isnan(value)
    return ((low <= wide) & (wide <= high)) | both_nan | torch.isinf(slack)
