"""Square systems, by a triangle or by LU factors, and inverses."""

from __future__ import annotations

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg import lu
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    expected_by_fit,
    precision_of,
    result_of,
)
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    ROW,
    adjoint,
    everywhere,
    has_nonfinite,
    identity,
    largest,
    norm,
    term_norms,
    transposed,
    triangle,
)
from firstdiff.referee.rules.linalg.systems import NOTE, holds_vectors, may_be_singular, solution_of


@judges("linalg_solve_triangular")
def _solve_triangular(case: Case) -> Ruling:
    given = case.wide
    factor = triangle(given["self"], given["upper"], given["unitriangular"])
    solution = result_of(case, 0, factor.is_complex())
    return {0: solution_of([factor], given["B"], solution, precision_of(case, "B"), given["left"])}


@judges("triangular_solve")
def _triangular_solve(case: Case) -> Ruling:
    given = case.wide
    factor = triangle(given["A"], given["upper"], given["unitriangular"])
    factors = [transposed(factor) if given["transpose"] else factor]
    solution = result_of(case, 0, factor.is_complex())
    return {0: solution_of(factors, given["self"], solution, precision_of(case, "A"))}


@judges("linalg_lu_solve")
def _lu_solve(case: Case) -> Ruling:
    given = case.wide
    solution = result_of(case, 0, given["B"].is_complex())
    if solution.numel() == 0:
        return {}
    factors = lu.factors_of(given["LU"], given["pivots"])
    if given["adjoint"]:
        factors = [adjoint(factor) for factor in reversed(factors)]
    return {0: solution_of(factors, given["B"], solution, precision_of(case, "B"), given["left"])}


@judges("_linalg_solve_ex", unless_empty="A")
def _solve(case: Case) -> Ruling:
    """Checks the factors against the matrix, and the solution against the factors."""
    matrix, right_side, precision = case.wide["A"], case.wide["B"], precision_of(case, "A")
    solution, packed = (result_of(case, i, matrix.is_complex()) for i in range(2))
    pivots = result_of(case, 2)
    factored, expected_pivots, is_transposed = lu.saved_factors(case, packed, pivots, precision)
    factors = lu.factors_of(packed, pivots)
    if is_transposed:
        factors = [transposed(factor) for factor in reversed(factors)]
    if holds_vectors(matrix, right_side):
        right_side, solution = right_side.unsqueeze(-1), solution.unsqueeze(-1)
    expected = solution_of(factors, right_side, solution, precision, case.given["left"])
    return {
        0: expected,
        1: factored.packed,
        2: expected_pivots,
        3: lu.expected_info(packed, result_of(case, 3), factored.is_open),
    }


def _growth(matrix: Tensor) -> Tensor:
    """The largest terms that an elimination meets in each column. No finer bound holds, since an
    inverse comes without its factors, and tied pivots may make them differ from float64's."""
    terms = term_norms(*lu.unpacked(finite(torch.linalg.lu_factor_ex(matrix)[0])))
    return largest(terms, COLUMN) + largest(matrix, COLUMN)


def _inverts(matrix: Tensor, inverse: Tensor, precision: Precision) -> Tensor:
    """Whether A X or X A is the identity, for an elimination by the rows of A."""
    size, growth = matrix.shape[-1], _growth(matrix)
    errors = precision.of_sums(size) * inverse.abs() + precision.least
    floor, ones = precision.of_sums(size), identity(size, size, matrix)
    from_right = (matrix @ inverse - ones).abs() <= term_norms(growth, errors) + floor
    if from_right.all():
        return everywhere(from_right)
    from_left = (inverse @ matrix - ones).abs() <= norm(errors, ROW) * growth + floor
    return everywhere(from_right) | everywhere(from_left)


@judges("linalg_inv_ex", unless_empty="A")
def _inverse(case: Case) -> Ruling:
    given, precision = case.wide["A"], precision_of(case, "A")
    matrix, inverse = finite(given), result_of(case, 0, given.is_complex())
    info, right = result_of(case, 1), inverse
    fits = _inverts(matrix, finite(inverse), precision)
    if not fits.all():
        fits = fits | _inverts(transposed(matrix), transposed(finite(inverse)), precision)
    fits = fits & ~has_nonfinite(inverse)
    is_open = has_nonfinite(given)
    if not fits.all() or info.any():
        right = torch.linalg.solve_ex(matrix, torch.diag_embed(torch.ones_like(matrix[..., 0])))[0]
        growth = torch.maximum(_growth(matrix), _growth(transposed(matrix)))
        overflows = ~everywhere(growth < precision.most)
        has_failed = has_nonfinite(inverse) | (info != 0)[..., None, None]
        is_open = is_open | (has_failed & (may_be_singular(matrix, precision) | overflows))
    right_info = info.clamp(0, matrix.shape[-1]) * is_open.reshape(info.shape)
    return {
        0: expected_by_fit(fits | is_open, [(inverse, right)], precision, NOTE)[0],
        1: Expected(right_info, 0.0, "the matrix is not singular, within rounding"),
    }
