"""The gradients of distances in the maximum norm.

They go to the coordinates whose rounded difference equals the distance. In float64 no difference
would equal it, so the comparison is made in the call's own dtype.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from firstdiff.referee.core.case import Case, Ruling


def _signs(differences: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
    return differences.sign().masked_fill_(differences.abs() != distances, 0)


def _between(given: dict[str, Any], weights: torch.Tensor) -> torch.Tensor:
    columns = [
        (weights * _signs(left[..., None] - right[..., None, :], given["cdist"])).sum(-1)
        for left, right in zip(given["x1"].unbind(-1), given["x2"].unbind(-1))
    ]
    return torch.stack(columns, -1)


def _within(given: dict[str, Any], weights: torch.Tensor) -> torch.Tensor:
    points = given["self"]
    first, second = torch.triu_indices(len(points), len(points), 1, device="cpu")
    sums = weights.new_zeros(points.shape[::-1])
    for total, column in zip(sums, points.unbind(1)):
        terms = weights * _signs(column[first] - column[second], given["pdist"])
        total.index_add_(0, first, terms).index_add_(0, second, -terms)
    return sums.t()


def by_largest_differences(case: Case) -> Ruling:
    formula = functools.partial(_between if "cdist" in case.given else _within, case.given)
    weights = next(iter(case.given))  # Releases name it differently.
    return case.by_formula(lambda wide: [formula(wide[weights].detach())])
