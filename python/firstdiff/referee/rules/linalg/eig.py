"""A v = value v for any square matrix. The values come in any order."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Ruling, UndecidedError, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    expected_by_fit,
    precision_of,
    result_of,
)
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    ROW,
    anywhere,
    diagonal,
    everywhere,
    largest,
    norm,
    phase,
    scale_of,
    transposed,
)
from firstdiff.referee.rules.linalg.reference_spectra import UNVERIFIED

_BALANCING_STEPS = 32


def _balancing(matrix: Tensor) -> Tensor:
    """The column d for which the rows and columns of A d' / d have about equal lengths."""
    sizes = matrix.abs() / scale_of(matrix)
    scales = torch.ones_like(sizes[..., :1])
    for _ in range(_BALANCING_STEPS):
        balanced = sizes * transposed(scales) / scales
        ratios = norm(balanced, ROW) / transposed(norm(balanced, COLUMN))
        scales = scales * ratios.masked_fill(~ratios.isfinite() | (ratios == 0), 1) ** 0.25
    return scales


def _error_of(matrix: Tensor, precision: Precision) -> Tensor:
    """The norm of a change of the matrix that rounding explains."""
    length: Tensor = torch.linalg.svdvals(finite(matrix))[..., :1, None]
    return precision.of_rotations(matrix) * length + matrix.shape[-1] * precision.least


def _are_pairs(matrix: Tensor, values: Tensor, vectors: Tensor, precision: Precision) -> Tensor:
    """Checks each column. Kernels balance the matrix, and may be accurate only in that basis."""
    residual = matrix @ vectors - vectors * values
    error = _error_of(matrix, precision)
    fits = norm(residual, COLUMN) <= error
    if not fits.all():
        scales = _balancing(matrix)
        allowed = _error_of(matrix * transposed(scales) / scales, precision)
        allowed = allowed * largest(scales) * norm(vectors / scales, COLUMN)
        fits = norm(residual, COLUMN) <= torch.maximum(allowed, error)
    is_unit = (norm(vectors, COLUMN) - 1).abs() <= precision.of_sums(matrix.shape[-1])
    return fits & is_unit


def _radii(matrix: Tensor, vectors: Tensor, precision: Precision) -> Tensor:
    """How far rounding can move each value: by its condition number, and at most by Elsner's
    bound, which holds for defective matrices too."""
    error, whole = _error_of(matrix, precision), norm(matrix)
    conditions = transposed(norm(torch.linalg.inv_ex(vectors)[0], ROW))
    conditions = conditions.masked_fill(conditions.isnan(), math.inf).clamp(min=1)
    most = (2 * whole + error) * (error / (2 * whole + error)) ** (1 / matrix.shape[-1])
    return torch.minimum(error * conditions, most)


def _are_all_values(values: Tensor, exact: Tensor, radii: Tensor) -> Tensor:
    """Whether each value is near an exact one, and none is missing or repeated too often."""
    distances = (transposed(values) - exact).abs()
    are_near = everywhere(anywhere(distances <= radii, ROW))
    found = (distances <= 2 * radii).sum(-2, keepdim=True)
    due = ((transposed(exact) - exact).abs() + transposed(radii) <= 2 * radii).sum(-2, keepdim=True)
    return are_near & everywhere(found >= due)


def _matching(values: Tensor, exact: Tensor) -> Tensor:
    """Matches each value with an exact one. The values with the nearest partners choose first."""
    distances = (finite(values) - transposed(exact)).abs()
    turns = distances.amin(-2, keepdim=True).argsort(-1)
    places, is_taken = torch.zeros_like(turns), torch.zeros_like(distances[..., :1]).bool()
    for turn in turns.split(1, -1):
        own = distances.gather(-1, turn.expand(is_taken.shape)).masked_fill(is_taken, math.inf)
        place = own.argmin(-2, keepdim=True)
        places.scatter_(-1, turn, place)
        is_taken.scatter_(-2, place, True)
    return places


@judges("linalg_eig", "linalg_eigvals", "_linalg_eigvals", unless_empty="self")
def _eig(case: Case) -> Ruling:
    given, precision = case.wide["self"], precision_of(case, "self")
    matrix, is_open = precision.in_range(given)
    exact, exact_vectors = torch.linalg.eig(matrix)
    matrix, exact = matrix.to(torch.complex128), exact.unsqueeze(-2)
    values = result_of(case, 0, is_complex=True).unsqueeze(-2)
    # The sum of the values is well-conditioned, whatever they are one by one.
    trace_error = (values - diagonal(matrix)).sum(-1, keepdim=True).abs()
    fits = trace_error <= _error_of(matrix, precision) * math.sqrt(matrix.shape[-1])
    results, are_pairs = [values], torch.ones_like(fits)
    if case.operator == "linalg_eig":
        results.append(result_of(case, 1, is_complex=True))
        are_pairs = _are_pairs(matrix, values, results[1], precision)
    fits = fits & everywhere(are_pairs)
    is_verified = everywhere(_are_pairs(matrix, exact, exact_vectors, Precision(matrix.dtype)))
    if (fits | is_open).all() and not (is_verified | is_open).all():
        raise UndecidedError(UNVERIFIED)
    radii = _radii(matrix, exact_vectors, precision)
    fits = (fits & _are_all_values(values, exact, radii)) | is_open
    rights = results
    if not fits.all():
        places = _matching(values, exact)
        vectors = exact_vectors.gather(-1, places.expand(matrix.shape))
        turns = phase((vectors.conj() * finite(results[-1])).sum(-2, keepdim=True))
        nearest = [exact.gather(-1, places), vectors * turns]
        is_kept = are_pairs & ~everywhere(are_pairs)  # So that the pairs that fail are named.
        rights = [torch.where(is_kept, *pair) for pair in zip(results, nearest)]
    note = "these are not the matrix's eigenvalues and unit eigenvectors, within rounding"
    return dict(enumerate(expected_by_fit(fits, list(zip(results, rights)), precision, note)))
