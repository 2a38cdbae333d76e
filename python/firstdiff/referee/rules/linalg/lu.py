"""P A = L U, and determinants, which are judged from the factors that come with them."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.ties import counting
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    precision_of,
    result_of,
    slack_of,
    within,
)
from firstdiff.referee.rules.linalg.matrices import (
    anywhere,
    diagonal,
    everywhere,
    has_nonfinite,
    identity,
    largest,
    rows_in_order,
    scale_of,
    term_norms,
    transposed,
    triangle,
)

_NOTE = "L U is not the permuted matrix, within rounding"
_PIVOT_NOTE = "a pivot is the largest element left in its column"


class Factored(NamedTuple):
    packed: Expected
    fits: Tensor
    has_pivoted: Tensor  # Whether the pivots were the largest elements.
    is_open: Tensor


def unpacked(packed: Tensor) -> tuple[Tensor, Tensor]:
    steps = min(packed.shape[-2:])
    return triangle(packed[..., :steps], upper=False, unit=True), packed[..., :steps, :].triu()


def order_of(pivots: Tensor, rows: int) -> Tensor:
    """The order of A's rows in L U. Pivots count from 1, and name one exchange after another."""
    order = counting(rows).expand(*pivots.shape[:-1], rows).clone()
    others = (pivots.long() - 1).clamp(0, rows - 1)
    for step in range(min(rows, pivots.shape[-1])):
        other, here = others[..., step : step + 1], order[..., step : step + 1].clone()
        order[..., step : step + 1] = order.gather(-1, other)
        order.scatter_(-1, other, here)
    return order


def factors_of(packed: Tensor, pivots: Tensor) -> list[Tensor]:
    """Two matrices whose product is A."""
    lower, upper = unpacked(packed)
    return [rows_in_order(lower, order_of(pivots, packed.shape[-2]).argsort(-1)), upper]


def first_zero(values: Tensor) -> Tensor:
    """The place of the first zero in each row, counted from 1, or 0 if there is none."""
    count = (values != 0).long().cumprod(-1).sum(-1, keepdim=True)
    return (count + 1).masked_fill(count == values.shape[-1], 0)


def _breaks_down(case: Case, packed: Tensor, terms: Tensor, precision: Precision) -> Tensor:
    """Whether the elimination met a pivot without a reciprocal, or overflowed."""
    sizes = diagonal(packed).abs()
    has_tiny = anywhere((sizes > 0) & (sizes < precision.least))
    has_zero, has_failed = anywhere(sizes == 0), has_nonfinite(packed)
    if not case.given.get("pivot", True):  # PyTorch then puts numbers in place of NaNs.
        return has_tiny | has_zero | (largest(finite(packed)) > math.sqrt(precision.most))
    overflows = largest(terms) * math.sqrt(sizes.shape[-1]) > precision.most
    breaks = has_failed & (has_tiny | overflows | (has_zero & case.on_gpu))
    if case.on_gpu and packed.is_complex():  # cuBLAS tests the square of a pivot.
        return breaks | anywhere((sizes > 0) & (sizes < math.sqrt(precision.subnormal)))
    return breaks


def _after_zero_pivot(packed: Tensor) -> Tensor:
    """The elements beyond the first pivot of zero, at which cuBLAS stops."""
    step = first_zero(diagonal(packed))
    rows, columns = counting(packed.shape[-2]).unsqueeze(-1), counting(packed.shape[-1])
    return (step > 0) & (rows >= step - 1) & (columns >= step)


def _factored(
    case: Case, matrix: Tensor, packed: Tensor, order: Tensor, precision: Precision
) -> Factored:
    """Checks each element against the one equation that gives it from the earlier elements."""
    rows, columns = matrix.shape[-2:]
    steps = min(rows, columns)
    lower, upper = unpacked(finite(packed))
    permuted = rows_in_order(matrix, order)
    residual, terms = permuted - lower @ upper, term_norms(lower, upper) + permuted.abs()
    # A multiplier that underflows is short by as much as the least number.
    allowed = precision.of_sums(steps) * terms + precision.least * (1 + upper.abs().sum(-2, True))
    pivots = torch.nn.functional.pad(diagonal(upper), (0, columns - steps))
    pivots = torch.where(pivots == 0, scale_of(matrix).to(pivots.dtype), pivots)
    is_below = counting(rows).unsqueeze(-1) > counting(columns)
    divisors = torch.where(is_below, pivots, torch.ones_like(pivots))

    is_open = has_nonfinite(matrix) | _breaks_down(case, packed, terms, precision)
    is_free = is_open | (_after_zero_pivot(packed) & case.on_gpu)
    # Complex pivots are chosen by the sum of the magnitudes of their parts, or by their squares.
    limit = (math.sqrt(2) if matrix.is_complex() else 1) + precision.of_sums(1)
    has_pivoted = everywhere((packed.abs() <= limit) | ~is_below | is_free)
    if case.on_gpu and matrix.is_complex():
        has_pivoted = has_pivoted | (largest(upper) > math.sqrt(precision.most / 2))
    return Factored(
        within(finite(packed) + residual / divisors, allowed / divisors.abs(), is_free, _NOTE),
        everywhere(((residual.abs() <= allowed) & packed.isfinite()) | is_free),
        has_pivoted,
        is_open,
    )


def _float64_pivots(matrix: Tensor) -> Tensor:
    """The pivots to report in place of wrong ones."""
    pivots: Tensor = torch.linalg.lu_factor_ex(finite(matrix))[1]
    return pivots


def _expected_pivots(matrix: Tensor, pivots: Tensor, factored: Factored) -> Expected:
    in_range = (pivots > counting(pivots.shape[-1])) & (pivots <= matrix.shape[-2])
    are_right = (everywhere(in_range.unsqueeze(-2)) & factored.has_pivoted) | factored.is_open
    if not are_right.all():
        pivots = torch.where(are_right[..., 0], pivots, _float64_pivots(matrix).to(pivots.dtype))
    return Expected(pivots, 0.0, _PIVOT_NOTE)


def expected_info(packed: Tensor, info: Tensor, is_open: Tensor) -> Expected:
    right = first_zero(diagonal(packed)).to(info.dtype).reshape(info.shape)
    value = torch.where(is_open.reshape(info.shape), info, right)
    return Expected(value, 0.0, "the place of the first zero on the diagonal of U")


class SavedFactors(NamedTuple):
    """The factors that a call returns for its gradient."""

    factored: Factored
    pivots: Expected
    is_transposed: bool


def saved_factors(case: Case, packed: Tensor, pivots: Tensor, precision: Precision) -> SavedFactors:
    """Some versions of PyTorch factor the transpose of a real matrix, to save a copy."""
    matrix = case.wide["A"]
    order = order_of(pivots, matrix.shape[-2])
    factored, is_transposed = _factored(case, matrix, packed, order, precision), False
    if not factored.fits.all() and not matrix.is_complex():
        other = _factored(case, transposed(matrix), packed, order, precision)
        if _misfits(other, packed) < _misfits(factored, packed) or other.fits.all():
            matrix, factored, is_transposed = transposed(matrix), other, True
    return SavedFactors(factored, _expected_pivots(matrix, pivots, factored), is_transposed)


def _misfits(factored: Factored, packed: Tensor) -> int:
    return int(((factored.packed.value - packed).abs() > factored.packed.slack).sum())


@judges("linalg_lu_factor_ex", unless_empty="A")
def _lu_factor(case: Case) -> Ruling:
    matrix = case.wide["A"]
    packed, pivots = result_of(case, 0, matrix.is_complex()), result_of(case, 1)
    order = order_of(pivots, matrix.shape[-2])
    factored = _factored(case, matrix, packed, order, precision_of(case, "A"))
    in_place = (counting(pivots.shape[-1]) + 1).to(pivots.dtype).expand(pivots.shape)
    return {
        0: factored.packed,
        1: _expected_pivots(matrix, pivots, factored)
        if case.given["pivot"]
        else Expected(in_place, 0.0),
        2: expected_info(packed, result_of(case, 2), factored.is_open),
    }


@judges("linalg_lu", unless_empty="A")
def _lu(case: Case) -> Ruling:
    matrix = case.wide["A"]
    rows, columns = matrix.shape[-2:]
    steps, pivoting = min(rows, columns), case.given["pivot"]
    permutation, lower, upper = (result_of(case, i, matrix.is_complex()) for i in range(3))
    packed = torch.zeros_like(matrix)
    packed[..., :steps] += lower.tril(-1)
    packed[..., :steps, :] += upper.triu()
    order = permutation.abs().argmax(-2) if pivoting else counting(rows)
    factored = _factored(case, matrix, packed, order, precision_of(case, "A"))
    ruling = {0: Expected(permutation, 0.0)}
    if pivoting:
        ones = identity(rows, rows, matrix)
        named = transposed(rows_in_order(ones, order))
        is_right = everywhere(named.sum(-1, keepdim=True) == 1) & factored.has_pivoted
        if not is_right.all():
            right = transposed(rows_in_order(ones, order_of(_float64_pivots(matrix), rows)))
            named = torch.where(is_right, named, right)
        ruling[0] = Expected(named, 0.0, _PIVOT_NOTE)
    value, slack = factored.packed.value, slack_of(factored.packed)
    right_lower, right_upper = unpacked(value)
    ruling[1] = Expected(right_lower, slack[..., :steps].tril(-1), _NOTE)
    ruling[2] = Expected(right_upper, slack[..., :steps, :].triu(), _NOTE)
    return ruling


@judges("lu_unpack", unless_empty="LU_data")
def _lu_unpack(case: Case) -> Ruling:
    packed, ruling = case.wide["LU_data"], {}
    if case.given["unpack_pivots"]:
        rows = packed.shape[-2]
        order = order_of(case.given["LU_pivots"], rows)
        ruling[0] = Expected(transposed(rows_in_order(identity(rows, rows, packed), order)), 0.0)
    if case.given["unpack_data"]:
        ruling[1], ruling[2] = (Expected(factor, 0.0) for factor in unpacked(packed))
    return ruling


def _sign_of(packed: Tensor, pivots: Tensor) -> Tensor:
    exchanges = (pivots != counting(pivots.shape[-1]) + 1).sum(-1)[..., None, None]
    return diagonal(packed).sgn().prod(-1, keepdim=True) * (1 - 2 * (exchanges % 2))


@judges("_linalg_det", unless_empty="A")
def _det(case: Case) -> Ruling:
    matrix, precision = case.wide["A"], precision_of(case, "A")
    result, packed = (result_of(case, i, matrix.is_complex()) for i in range(2))
    pivots = result_of(case, 2)
    factors = saved_factors(case, packed, pivots, precision)
    logarithms = diagonal(packed).abs().log()
    # The factors are multiplied in any order, so all large or all small ones may come first.
    highest = logarithms.clamp(min=0).sum(-1, keepdim=True)
    lowest = logarithms.clamp(max=0).masked_fill(logarithms.isinf(), 0).sum(-1, keepdim=True)
    size = logarithms.sum(-1, keepdim=True).exp()
    roundings = precision.of_sums(matrix.shape[-1]) + 2**-50 * (highest - lowest)
    least = math.log(precision.least)
    lost = (highest + least).exp().masked_fill((lowest > least) | anywhere(logarithms.isinf()), 0)
    overflows = (highest >= math.log(precision.most) - 1) & ~result.isfinite()[..., None, None]
    is_open = factors.factored.is_open | overflows
    value = _sign_of(packed, pivots) * size
    expected = within(value, finite(size) * roundings + lost, is_open, "the product of the pivots")
    return {0: expected, 1: factors.factored.packed, 2: factors.pivots}


@judges("_linalg_slogdet", unless_empty="A")
def _slogdet(case: Case) -> Ruling:
    matrix, precision = case.wide["A"], precision_of(case, "A")
    packed, pivots = result_of(case, 2, matrix.is_complex()), result_of(case, 3)
    factors = saved_factors(case, packed, pivots, precision)
    is_open, relative = factors.factored.is_open, precision.of_sums(matrix.shape[-1])
    logarithms = diagonal(packed).abs().log()
    sign = _sign_of(packed, pivots)
    turning = sign.abs() * (relative if matrix.is_complex() else 0)
    # The magnitude of a complex pivot is rounded before its logarithm is taken.
    terms = finite(logarithms).abs().sum(-1, keepdim=True) + (1 if matrix.is_complex() else 0)
    return {
        0: within(sign, turning, is_open),
        1: within(logarithms.sum(-1, keepdim=True), relative * terms, is_open),
        2: factors.factored.packed,
        3: factors.pivots,
    }
