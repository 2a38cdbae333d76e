"""The shortest X that minimises A X - B, and the pseudo-inverse, for which B is the identity.

X is judged along each singular vector of A, so that a small singular value excuses only its own
direction. A value within rounding of the cut-off may be kept or dropped.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.ties import counting
from firstdiff.referee.rules.linalg import reference_spectra
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    empty_results,
    expected_by_fit,
    precision_of,
    result_of,
    slack_of,
    within,
)
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    LEAST_DOUBLE,
    adjoint,
    anywhere,
    has_nonfinite,
    hermitian_from,
    largest,
    norm,
    transposed,
)
from firstdiff.referee.rules.linalg.systems import holds_vectors

_NOTE = "this is not the shortest least-squares solution, within rounding"
_VAGUE = "it is far from float64's solution, but the matrix is too ill-conditioned to rule it out"
_FAR = 1 / 64  # Of the length of a column.
# LAPACK divides and conquers an SVD of more values, and merges to within this many roundoffs.
_MOST_UNDIVIDED, _DEFLATED = 25, 128
_ESTIMATE_FACTOR = 10  # By which gelsy's estimates of singular values may be off, times sqrt(n).


class _Problem(NamedTuple):
    values: Tensor  # The singular values, as a column.
    right: Tensor
    projected: Tensor  # U'B.
    lengths: Tensor  # Of the columns of B.
    is_open: Tensor


def _expected_solution(
    problem: _Problem,
    solution: Tensor,
    kept: tuple[Tensor, Tensor],
    moved: Tensor,
    precision: Precision,
) -> Expected:
    """`kept` says which values were surely kept, and which may have been. `moved` is the norm of
    a change of A that the kernel's errors amount to."""
    values, right, projected, lengths, is_open = problem
    surely, maybe = kept
    gaps = (values - largest(values * ~surely, COLUMN) - moved).clamp(min=0)
    divisors = values.clamp(min=LEAST_DOUBLE)
    found = adjoint(right) @ finite(solution)
    exact = torch.where(surely, finite(projected / divisors), found * maybe)
    unexplained = (1 - (norm(projected * surely, COLUMN) / lengths).square()).clamp(min=0)
    rest = lengths * finite(unexplained + 4 * precision.roundoff).sqrt()
    length = norm(finite(solution), COLUMN)
    floor = precision.of_narrowing * length + solution.shape[-2] * precision.least
    allowed = moved / gaps * (length + rest / divisors + lengths / largest(divisors)) + floor
    is_free = ~surely | (gaps == 0)
    fits = norm(((found - exact).abs() / allowed).masked_fill(is_free, 0), COLUMN) <= 1
    # The space of the kept vectors turns by the change of A over the gap to the dropped ones.
    least_kept = values.masked_fill(~maybe, math.inf).amin(-2, keepdim=True)
    gap = (least_kept - largest(values * ~maybe, COLUMN) - moved).clamp(min=0)
    stray = norm(finite(solution) - right @ (found * maybe), COLUMN)
    turned = moved / gap * (length + rest / least_kept) + floor
    fits = fits & ((stray <= turned) | (gap == 0)) & ~has_nonfinite(solution, COLUMN)
    is_tiny = (values <= moved) | (lengths / divisors > precision.most)
    overflows = has_nonfinite(solution, COLUMN) | (length > precision.most / 2)
    fits = fits | is_open | (overflows & anywhere(maybe & is_tiny, COLUMN))
    return expected_by_fit(fits, [(solution, right @ exact)], precision, _NOTE, COLUMN)[0]


def _likely_change(precision: Precision, values: Tensor, by_svd: bool = True) -> Tensor:
    """The usual size of a kernel's backward error, which is far below the worst case."""
    count = values.shape[-2]
    roundings = 8 + math.sqrt(count) + (_DEFLATED if by_svd and count > _MOST_UNDIVIDED else 0)
    return roundings * precision.roundoff * largest(values)


def _unless_vague(solution: Tensor, possible: Expected, likely: Expected) -> Expected:
    """For an ill-conditioned matrix, the worst-case bound accepts almost any solution. So one that
    only that bound explains, and that is far from the right one, is reported as undecided."""
    is_far = norm(finite(solution - likely.value), COLUMN) > _FAR * norm(likely.value, COLUMN)
    is_possible = (possible.value == solution) | slack_of(possible).isinf()
    if is_possible.all() and (is_far & ~has_nonfinite(solution, COLUMN)).any():
        return likely._replace(doubt=_VAGUE)
    return possible


def _cutoff(case: Case, matrix: Tensor, top: Tensor) -> Tensor:
    def per_matrix(number: Tensor | float | None) -> Tensor:
        number = 0.0 if number is None else number
        return torch.as_tensor(number, dtype=torch.float64, device="cpu")[..., None, None]

    absolute = per_matrix(case.given.get("atol"))
    relative = case.given.get("rtol", case.given.get("rcond"))
    if relative is not None:
        return torch.maximum(absolute, per_matrix(relative) * top)
    usual = torch.finfo(case.given["self"].dtype).eps * max(matrix.shape[-2:])
    return torch.where(absolute > 0, absolute, usual * top)


@judges("linalg_pinv", unless_empty="self")
def _pseudo_inverse(case: Case) -> Ruling:
    given, precision = case.wide["self"], precision_of(case, "self")
    if case.given["hermitian"]:
        given = hermitian_from(given, upper=False)
    (matrix, is_open), size = precision.in_range(given), max(given.shape[-2:])
    inverse = result_of(case, 0, matrix.is_complex())
    left, row, right = reference_spectra.singular_vectors(matrix)
    values, cutoff = transposed(row), _cutoff(case, matrix, largest(row))
    problem = _Problem(values, right, adjoint(left), torch.ones_like(largest(row)), is_open)

    # No value that was kept is below the cut-off, however far rounding had moved it.
    is_too_long = largest(norm(finite(inverse), COLUMN)) * cutoff > 2

    def expected(change: Tensor) -> Expected:
        moved = change + size * precision.least
        surely, maybe = values > cutoff + moved, values > cutoff - moved
        # A doubtful value that was kept shows as its reciprocal.
        doubtful = norm((adjoint(right) @ finite(inverse)) * (maybe & ~surely))
        has_dropped = (doubtful * (cutoff + 2 * moved) < 0.5) & ~has_nonfinite(inverse)
        kept = surely, surely | (maybe & ~has_dropped & ~is_too_long)
        return _expected_solution(problem, inverse, kept, moved, precision)

    possible = expected(precision.of_rotations(matrix) * largest(row))
    return {0: _unless_vague(inverse, possible, expected(_likely_change(precision, values)))}


def _expected_rank(
    case: Case, driver: str, values: Tensor, moved: Tensor, is_open: Tensor
) -> Tensor:
    """The rank that was returned, or the nearest one that rounding allows."""
    rank, matrix = result_of(case, 2), case.wide["self"]
    cutoff = _cutoff(case, matrix, largest(values))
    machine = torch.finfo(case.given["self"].dtype).eps * largest(values)
    cutoff = torch.where(cutoff < 0, machine, cutoff)
    factor = _ESTIMATE_FACTOR * math.sqrt(values.shape[-2]) if driver == "gelsy" else 1
    least = (values > cutoff * factor + moved).sum(-2, keepdim=True).masked_fill(is_open, 0)
    most = ((values > cutoff / factor - moved) | is_open).sum(-2, keepdim=True)
    if driver != "gelsy":  # It counts the singular values that it returns.
        own = result_of(case, 3).reshape(values.shape)
        counted = ((own > cutoff / 2) | is_open).sum(-2, keepdim=True)
        most = torch.maximum(torch.minimum(most, counted), least)
    if driver == "gelsd":  # It replaces a cut-off outside (0, 1) with the roundoff.
        is_ignored = cutoff >= largest(values)
        most = most.masked_fill(is_ignored, values.shape[-2])
    return torch.minimum(torch.maximum(rank.reshape(least.shape), least), most)


def _relative_error(case: Case, by_svd: bool, matrix: Tensor, least: Tensor) -> Tensor:
    """Includes the error of the float64 reference, which matters if the call is in float64 too."""
    precision = precision_of(case, "self")
    own = precision.of_rotations(matrix) if by_svd else precision.of_reflections(matrix)
    own += precision.of_narrowing if case.on_gpu else 0
    own += Precision(matrix.dtype).of_rotations(matrix)
    return torch.full_like(least, own) + 2 * precision.of_squares(matrix, least)


@judges("linalg_lstsq")
def _least_squares(case: Case) -> Ruling:
    given, right_side, precision = case.wide["self"], case.wide["b"], precision_of(case, "self")
    if given.numel() == 0 or right_side.numel() == 0:
        return {}
    driver = (case.given["driver"] or ("gels" if case.on_gpu else "gelsy")).lower()
    by_svd = driver in ("gelsd", "gelss")
    solution = result_of(case, 0, given.is_complex())
    if holds_vectors(given, right_side):
        right_side, solution = right_side.unsqueeze(-1), solution.unsqueeze(-1)
    (matrix, is_open), size = precision.in_range(given), max(given.shape[-2:])
    left, row, right = reference_spectra.singular_vectors(matrix)
    values, least = transposed(row), row[..., -1:]
    relative = _relative_error(case, by_svd, matrix, least)
    is_open, moved = is_open | (relative >= 1), relative * largest(row) + size * precision.least
    ruling, kept = empty_results(case), torch.ones_like(values).bool()
    if driver != "gels":
        rank = _expected_rank(case, driver, values, moved, is_open)
        ruling[2] = Expected(rank, 0.0, "the number of singular values above the cut-off")
        kept = counting(values.shape[-2]).unsqueeze(-1) < rank
    if by_svd:
        ruling[3] = within(row, moved, is_open)
    likely = _likely_change(precision, values, by_svd) + size * precision.least
    if driver == "gelsy":  # It drops a corner of a triangle, not exactly the least values.
        dropped = largest(values * ~kept, COLUMN)
        if case.given["rcond"] is not None and (dropped > moved).any():
            return ruling  # More than noise was dropped, so only the same algorithm can judge.
        moved, likely = (it + math.sqrt(size) * dropped for it in (moved, likely))
    is_open = is_open | precision.in_range(right_side)[1]  # LAPACK scales its columns together.
    projected, lengths = adjoint(left) @ right_side, norm(right_side, COLUMN)
    problem = _Problem(values, right, projected, lengths, is_open)
    ruling[0] = _unless_vague(
        solution,
        *(
            _expected_solution(problem, solution, (kept, kept), it, precision)
            for it in (moved, likely)
        ),
    )
    if 1 not in ruling:
        rest = norm(right_side - left @ projected, COLUMN)
        error = moved * (norm(finite(solution), COLUMN) + rest / least) + relative * lengths
        slack = error * (2 * rest + error) + size * precision.least
        ruling[1] = within(rest.square(), slack, is_open | (least <= moved))
    return ruling
