"""The grouped matrix product of a mixture of experts."""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.low_bit.accumulators import float32_error
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import roundoff_of

_DEVIATIONS = 8


def _product(case: Case, left: torch.Tensor, right: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Returns the product and its slack."""
    a, b, length = wide(left), wide(right), left.shape[-1]
    value, spread = a @ b, ((a * a) @ (b * b)).sqrt()
    slack = float32_error(value, spread, length)
    if left.dtype == torch.float32:
        slack += max(case.roundoff - roundoff_of(torch.float32), 0) * (
            _DEVIATIONS * spread + 4 * value.abs()
        )
    elif case.on_gpu:  # cuBLAS may add the parts of a split sum in 16 bits.
        slack += 2 * roundoff_of(left.dtype) * (2 * spread + value.abs())
    return value, finite(slack)


@judges("_grouped_mm")
def _grouped(case: Case) -> Ruling:
    """What lies past the last offset is never written."""
    left, right, offsets = case.given["self"], case.given["mat2"], case.given.get("offs")
    if case.given.get("bias") is not None:
        raise UndecidedError("it has a bias")
    value = torch.zeros_like(case.results[0], dtype=torch.float64)
    slack = torch.full_like(value, math.inf)
    ends = [0] * len(left) if offsets is None else offsets.tolist()
    for group, (start, end) in enumerate(zip([0, *ends], ends)):
        if end < start:
            raise UndecidedError("its offsets are not in order")
        part = slice(start, end)
        place: int | slice | tuple[slice, slice]
        if left.dim() == 3 and right.dim() == 3:
            place, operands = group, (left[group], right[group])
        elif right.dim() == 3:
            place, operands = part, (left[part], right[group])
        elif left.dim() == 3:
            place, operands = (slice(None), part), (left[group], right[:, part])
        else:
            place, operands = group, (left[:, part], right[part])
        if value[place].numel():
            value[place], slack[place] = _product(case, *operands)
    return {0: Expected(value, slack)}
