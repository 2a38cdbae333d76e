"""The functions behind `interpolate`, which work out sizes and scales for a resizing operator."""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.calls.operator_table import OPERATORS, row_of
from firstdiff.referee.core.case import Case, Expected, Ruling, judges


@judges(*[name for name in OPERATORS if "upsample" in name and name.endswith(".vec")])
def _resized(case: Case) -> Ruling:
    def resize(given: dict[str, Any]) -> list[torch.Tensor]:
        x, sizes, scales = given["input"], given["output_size"], given["scale_factors"]
        if sizes is None:
            sizes = [math.floor(size * scale) for size, scale in zip(x.shape[2:], scales)]
        corners = [given["align_corners"]] if "align_corners" in given else []
        operator = getattr(torch.ops.aten, case.operator).default
        return [operator(x, sizes, *corners, *scales or ())]

    result = case.results[0]
    if result.is_floating_point() and row_of(case.name).kind != "exact":
        return case.by_formula(resize)
    (value,) = resize(case.given)  # The dtype decides how coordinates or integers are rounded.
    return {0: Expected(value.double() if result.is_floating_point() else value)}
