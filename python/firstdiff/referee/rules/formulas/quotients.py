"""Division that is rounded towards zero."""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import NARROW_FLOATS


@judges("div", "div_")
def _truncated(case: Case) -> Ruling:
    """PyTorch defines it as the quotient in the result's dtype, truncated. Floor division, like
    Python's, is defined by the exact quotient."""
    result = case.results[0]
    if case.given.get("rounding_mode") != "trunc" or not result.is_floating_point():
        return {}
    expected = case.by_framework()[0]
    dividend, divisor = wide(case.wide["self"]), wide(case.wide["other"])
    # A GPU multiplies by the reciprocal of a number, in float32.
    ends = [(dividend / divisor * share).to(result.dtype) for share in (1 - 2**-22, 1 + 2**-22)]
    low, high = (end.double().trunc() for end in ends)
    chosen = result.double()
    is_allowed = ((chosen == low) | (chosen == high)) & (result.dtype in NARROW_FLOATS)
    return {0: expected._replace(value=torch.where(is_allowed, chosen, expected.value))}
