"""A = L L', and solving with its factor."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.ties import counting
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    flipped,
    precision_of,
    result_of,
    within,
)
from firstdiff.referee.rules.linalg.matrices import (
    LEAST_DOUBLE,
    adjoint,
    diagonal,
    everywhere,
    has_nonfinite,
    hermitian_from,
    identity,
    largest,
    term_norms,
    transposed,
)
from firstdiff.referee.rules.linalg.systems import solution_of


def _lower(factor: Tensor, upper: bool) -> Tensor:
    return (adjoint(factor) if upper else factor).tril()


def _expected_factor(
    matrix: Tensor, result: Tensor, is_open: Tensor, precision: Precision
) -> Expected:
    """Checks each element against the one equation that gives it from the earlier elements."""
    size, factor = matrix.shape[-1], finite(result).tril()
    residual = matrix - factor @ adjoint(factor)
    lengths = diagonal(matrix).abs().sqrt()  # Of the rows of L.
    allowed = precision.of_sums(size) * transposed(lengths) * lengths + size * precision.least
    pivots = diagonal(factor).abs()
    roots = (pivots.square() + diagonal(residual)).abs().sqrt()
    is_middle = identity(size, size, lengths) > 0
    divisors = torch.where(is_middle, pivots + roots, pivots).clamp(min=LEAST_DOUBLE)
    value = torch.where(is_middle, pivots.to(factor.dtype), factor) + residual / divisors
    note = "L L' is not the matrix, within rounding"
    return within(value.tril(), (allowed / divisors).tril(), is_open, note)


def _least_eigenvalue(matrix: Tensor, size: Tensor) -> Tensor:
    """That of the leading `size` rows and columns, scaled to a unit diagonal. It is at most 1."""
    count = matrix.shape[-1]
    is_inside = (counting(count) < size) & (counting(count).unsqueeze(-1) < size)
    lengths = diagonal(matrix).abs().sqrt().clamp(min=LEAST_DOUBLE**0.25)
    scaled = finite(matrix / lengths / transposed(lengths))
    minor = torch.where(is_inside, scaled, identity(count, count, matrix))
    values: Tensor = torch.linalg.eigvalsh(minor)
    return values[..., :1, None]


def _may_stop(matrix: Tensor, step: Tensor, precision: Precision) -> Tensor:
    """Whether, within rounding, this may be the first leading minor that is not definite."""
    size = matrix.shape[-1]
    underflow = (precision.least / diagonal(matrix).abs()).masked_fill(counting(size) >= step, 0)
    allowed = precision.of_sums(size) * math.sqrt(size) + size * largest(underflow)
    ends = _least_eigenvalue(matrix, step) <= allowed
    return (step >= 1) & (step <= size) & ends & (_least_eigenvalue(matrix, step - 1) >= -allowed)


@judges("linalg_cholesky_ex", "cholesky", unless_empty="self")
def _cholesky(case: Case) -> Ruling:
    upper, precision = case.given["upper"], precision_of(case, "self")
    matrix = hermitian_from(case.wide["self"], upper)
    result, is_open, ruling = result_of(case, 0, matrix.is_complex()), has_nonfinite(matrix), {}
    if case.operator == "linalg_cholesky_ex":
        info = right = result_of(case, 1)
        if info.any():
            is_open = is_open | _may_stop(finite(matrix), info[..., None, None], precision)
            shown = torch.linalg.cholesky_ex(finite(matrix))[1].to(info.dtype)
            right = torch.where(is_open.reshape(info.shape) | (info == 0), info, shown)
        ruling[1] = Expected(right, 0.0, "the first leading minor that is not positive-definite")
    if upper:
        expected = _expected_factor(transposed(matrix), transposed(result), is_open, precision)
        return {0: flipped(expected), **ruling}
    return {0: _expected_factor(matrix, result, is_open, precision), **ruling}


@judges("cholesky_solve", "_cholesky_solve_helper")
def _cholesky_solve(case: Case) -> Ruling:
    given = case.wide
    factor = _lower(given["input2" if "input2" in given else "A"], given["upper"])
    solution, precision = result_of(case, 0, factor.is_complex()), precision_of(case, "self")
    return {0: solution_of([factor, adjoint(factor)], given["self"], solution, precision)}


@judges("cholesky_inverse")
def _cholesky_inverse(case: Case) -> Ruling:
    """LAPACK inverts the factor and multiplies, which need not leave a small residual. So the
    errors of that inverse are followed through the product."""
    factor, precision = _lower(case.wide["self"], case.given["upper"]), precision_of(case, "self")
    # No Cholesky factor has a complex diagonal, and LAPACK reads only a part of one.
    if factor.numel() == 0 or (factor.is_complex() and diagonal(factor).imag.any()):
        return {}
    size = factor.shape[-1]
    relative = precision.of_sums(size)
    inverse = torch.linalg.solve_triangular(factor, identity(size, size, factor), upper=False)
    value = adjoint(inverse) @ inverse
    errors = relative * (term_norms(term_norms(inverse, factor), inverse) + inverse.abs())
    half = term_norms(transposed(inverse.abs() + errors), errors + precision.least)
    slack = half + transposed(half) + relative * value.abs() + size * precision.least
    is_open = has_nonfinite(factor) | ~everywhere(value.abs() + slack < precision.most)
    return {0: within(value, slack, is_open)}
