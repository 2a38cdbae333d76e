"""P A P' = L D L', with blocks of one or two rows in D, as LAPACK's sytrf packs it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.ties import counting
from firstdiff.referee.rules.linalg.bounds import precision_of, result_of, within
from firstdiff.referee.rules.linalg.lu import first_zero, order_of
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    adjoint,
    has_nonfinite,
    hermitian_from,
    identity,
    largest,
    rows_in_order,
    scale_of,
    term_norms,
    transposed,
)
from firstdiff.referee.rules.linalg.systems import may_be_singular, solution_of


class _Factors(NamedTuple):
    lower: Tensor
    middle: Tensor
    upper: Tensor
    order: Tensor  # Of the rows and columns of A.
    stored_rows: Tensor  # Where the packed matrix holds each element of L and D.


def _pair_starts(pivots: Tensor) -> Tensor:
    """A block of two rows has two negative pivots."""
    return (pivots < 0) & ((pivots < 0).long().cumsum(-1) % 2 == 1)


def _symmetric(matrix: Tensor, hermitian: bool) -> Tensor:
    if hermitian:
        return hermitian_from(matrix, upper=False)
    return matrix.tril() + transposed(matrix.tril(-1))


def _factors(packed: Tensor, pivots: Tensor, hermitian: bool) -> _Factors:
    """A column is stored as it was at its own step, without the later exchanges of rows."""
    size, starts = packed.shape[-1], _pair_starts(pivots)
    exchanges = torch.where(starts, counting(size) + 1, pivots.long().abs()).clamp(1, size)
    places = counting(size).expand(pivots.shape).clone()  # Where the later exchanges take a row.
    columns: list[Tensor] = []
    for step in reversed(range(size)):
        is_start = starts[..., step : step + 1]
        columns.append(torch.where(is_start, columns[-1], places) if columns else places.clone())
        other, here = exchanges[..., step : step + 1] - 1, places[..., step : step + 1].clone()
        places[..., step : step + 1] = places.gather(-1, other)
        places.scatter_(-1, other, here)
    stored_rows = torch.stack(columns[::-1], -1).argsort(-2)
    arranged = packed.tril().gather(-2, stored_rows)
    is_paired = starts.unsqueeze(-2) & (counting(size).unsqueeze(-1) == counting(size) + 1)
    ones = identity(size, size, packed)
    lower = arranged.tril(-1).masked_fill(is_paired, 0) + ones
    middle = _symmetric(arranged.masked_fill(~is_paired & (ones == 0), 0), hermitian)
    upper = adjoint(lower) if hermitian else transposed(lower)
    return _Factors(lower, middle, upper, order_of(exchanges, size), stored_rows)


def _are_valid(pivots: Tensor) -> Tensor:
    size, starts = pivots.shape[-1], _pair_starts(pivots)
    is_paired = (pivots == pivots.roll(-1, -1)) & (counting(size) < size - 1)
    in_range = (pivots.abs() > counting(size)) & (pivots.abs() <= size)
    return in_range & (is_paired | ~starts)


@judges("linalg_ldl_factor_ex", unless_empty="self")
def _ldl_factor(case: Case) -> Ruling:
    hermitian, precision = case.given["hermitian"], precision_of(case, "self")
    matrix = _symmetric(case.wide["self"], hermitian)
    size, packed = matrix.shape[-1], result_of(case, 0, matrix.is_complex())
    pivots, info = result_of(case, 1), result_of(case, 2)
    lower, middle, upper, order, stored_rows = _factors(finite(packed), pivots, hermitian)
    permuted = transposed(rows_in_order(transposed(rows_in_order(matrix, order)), order))
    residual = permuted - lower @ middle @ upper
    # The two multipliers of a pair are solved for together, and share their errors.
    blocks = torch.where(middle != 0, largest(middle, COLUMN), middle.abs())
    terms = term_norms(term_norms(lower, blocks + transposed(blocks)), upper) + permuted.abs()
    allowed = precision.of_sums(size) * terms + precision.least * (size + largest(middle))
    sizes = middle.gather(-2, middle.abs().argmax(-2, keepdim=True))
    divisors = torch.where(sizes == 0, scale_of(matrix).to(sizes.dtype), sizes)
    is_multiplier = (middle == 0) & (identity(size, size, terms) == 0)
    divisors = torch.where(is_multiplier, divisors, torch.ones_like(divisors))
    back = stored_rows.argsort(-2)
    value = finite(packed) + (residual / divisors).gather(-2, back)
    slack = (allowed / divisors.abs()).gather(-2, back)

    is_open, has_failed = has_nonfinite(matrix), has_nonfinite(packed) | (info > 0)[..., None, None]
    if has_failed.any():  # MKL does not go on after a pivot of zero.
        overflows = largest(terms) * size > precision.most
        is_open = is_open | (has_failed & (may_be_singular(finite(matrix), precision) | overflows))
    is_valid = _are_valid(pivots) | is_open[..., 0]
    right_pivots = torch.where(is_valid, pivots, (counting(size) + 1).to(pivots.dtype))
    right_info = first_zero(sizes).to(info.dtype).reshape(info.shape)
    return {
        0: within(value.tril(), slack.tril(), is_open, "L D L' is not the permuted matrix"),
        1: Expected(right_pivots, 0.0, "pivots name later rows; negative ones come in pairs"),
        2: Expected(torch.where(is_open.reshape(info.shape), info, right_info), 0.0),
    }


@judges("linalg_ldl_solve")
def _ldl_solve(case: Case) -> Ruling:
    given = case.wide
    solution = result_of(case, 0, given["B"].is_complex())
    if solution.numel() == 0:
        return {}
    lower, middle, upper, order, _ = _factors(given["LD"], given["pivots"], given["hermitian"])
    places = order.argsort(-1)
    last = transposed(rows_in_order(transposed(upper), places))
    factors = [rows_in_order(lower, places), middle, last]
    return {0: solution_of(factors, given["B"], solution, precision_of(case, "B"))}
