"""Whether X solves A X = B, for a matrix that is known by its factors."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor

from firstdiff.referee.core.case import Expected
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg.bounds import Precision, expected_by_fit, flipped
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    ROW,
    everywhere,
    has_nonfinite,
    identity,
    largest,
    scale_of,
    term_norms,
    transposed,
)

NOTE = "the residual is more than rounding explains"


def holds_vectors(matrix: Tensor, right_side: Tensor) -> bool:
    return right_side.dim() == 1 or right_side.shape == matrix.shape[:-1]


def may_be_singular(matrix: Tensor, precision: Precision) -> Tensor:
    """Whether rounding or underflow can bring a pivot to zero, by rows or by columns."""
    breaks = largest(matrix) < precision.least
    for axes in (ROW, COLUMN):
        scales = scale_of(matrix, axes)
        values = torch.linalg.svdvals(matrix / scales).unsqueeze(-2)
        least = values[..., -1:]
        breaks = breaks | (least <= precision.of_sums(matrix.shape[-1]) * values[..., :1])
        breaks = breaks | ~everywhere(least * scales >= precision.least)
    return breaks


def _divided(factor: Tensor, right_side: Tensor) -> Tensor:
    """Solves with one factor. A singular factor gives NaNs or infinities."""
    is_upper, is_lower = (not (part != 0).any() for part in (factor.tril(-1), factor.triu(1)))
    if is_upper or is_lower:
        solution: Tensor = torch.linalg.solve_triangular(factor, right_side, upper=is_upper)
    else:  # Expanded, so that the right side is not taken for a batch of vectors.
        solution = torch.linalg.solve_ex(factor.expand(*right_side.shape[:-1], -1), right_side)[0]
    return solution


def _exact(
    factors: Sequence[Tensor], right_side: Tensor, precision: Precision
) -> tuple[Tensor, Tensor]:
    """The solution, and the columns that meet a singular factor or overflow on the way to it."""
    solution, breaks = right_side, has_nonfinite(right_side, COLUMN)
    for factor in factors:
        solution = _divided(factor, solution)
        sizes = torch.maximum(factor.abs() @ solution.abs(), solution.abs())
        breaks = breaks | ~everywhere(sizes < precision.most / 2, COLUMN)
    return solution, breaks


def _inverse_overflows(factor: Tensor, precision: Precision) -> Tensor:
    """Kernels multiply by the reciprocal of a pivot, or by the inverse of a block."""
    ones = identity(factor.shape[-1], factor.shape[-1], factor).expand(factor.shape)
    return ~everywhere(_divided(factor, ones).abs() < 1 / precision.least)


def _fits(
    factors: Sequence[Tensor], right_side: Tensor, solution: Tensor, precision: Precision
) -> Tensor:
    relative = precision.of_sums(solution.shape[-2])
    product = finite(solution)
    allowed = relative * product.abs() + precision.least
    for factor in reversed(factors):
        product = factor @ product
        allowed = term_norms(factor, allowed) + relative * product.abs() + precision.least
    return everywhere(((right_side - product).abs() <= allowed) & solution.isfinite(), COLUMN)


def solution_of(
    factors: Sequence[Tensor],
    right_side: Tensor,
    solution: Tensor,
    precision: Precision,
    left: bool = True,
) -> Expected:
    """Judges X in A X = B if `left`, and else in X A = B. A is the product of the factors."""
    if not left:
        turned = [transposed(factor) for factor in reversed(factors)]
        return flipped(solution_of(turned, transposed(right_side), transposed(solution), precision))
    right_side = right_side.expand(solution.shape)
    fits, right = _fits(factors, right_side, solution, precision), solution
    if not fits.all():
        right, is_open = _exact([finite(factor) for factor in factors], right_side, precision)
        for factor in factors:
            is_open = is_open | has_nonfinite(factor)
            if not solution.isfinite().all():
                overflows = _inverse_overflows(finite(factor), precision)
                is_open = is_open | (overflows & has_nonfinite(solution, COLUMN))
        fits = fits | is_open
    return expected_by_fit(fits, [(solution, right)], precision, NOTE, COLUMN)[0]
