"""The gradient of the log-sigmoid, without the buffer that only the CPU's kernels share."""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype


@judges("log_sigmoid_backward")
def _gradient(case: Case) -> Ruling:
    """The buffer holds exp(-|x|), rounded to the dtype. PyTorch 1.7 stores 1 + exp(-|x|), which
    loses digits when the 1 is subtracted again."""
    dtype, gradient = case.given["self"].dtype, case.wide["grad_output"]
    working = working_dtype(dtype)
    value = gradient * torch.sigmoid(-case.wide["self"])
    slack = (roundoff_of(dtype) + 12 * roundoff_of(working)) * value.abs()
    slack += (least_subnormal(dtype) + 2 * roundoff_of(working)) * gradient.abs()
    return {0: Expected(value, finite(slack))}
