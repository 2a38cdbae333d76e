"""A = U diag(values) V', and the polar decomposition A = U H."""

from __future__ import annotations

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg import reference_spectra
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    empty_results,
    expected_by_fit,
    precision_of,
    result_of,
    within,
)
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    LEAST_DOUBLE,
    adjoint,
    basis_error,
    everywhere,
    largest,
    norm,
)
from firstdiff.referee.rules.linalg.reference_spectra import Spectrum

_NOTE = "the factors are not orthonormal, or do not multiply back to the matrix, within rounding"


def _completed(known: Tensor, chosen: Tensor) -> Tensor:
    """Fills the zero or missing columns of `known` from `chosen`, made orthonormal to the rest."""
    known = torch.nn.functional.pad(known, (0, chosen.shape[-1] - known.shape[-1]))
    rest = finite(chosen) - known @ (adjoint(known) @ finite(chosen))
    return reference_spectra.orthonormalized(torch.where(largest(known, COLUMN) > 0, known, rest))


def _nearest(matrix: Tensor, chosen: Spectrum, relative: float | Tensor) -> Spectrum:
    exact = reference_spectra.proposed_singular_vectors(matrix)
    count, gap = exact.values.shape[-1], relative * largest(exact.values)
    right = reference_spectra.nearest_basis(
        exact.right, exact.values, chosen.right[..., :count], gap
    )
    left, is_known = exact.left @ (adjoint(exact.right) @ right), exact.values > gap
    left, right = left * is_known, right * is_known
    return Spectrum(_completed(left, chosen.left), exact.values, _completed(right, chosen.right))


@judges("_linalg_svd", unless_empty="A")
def _svd(case: Case) -> Ruling:
    given, precision = case.wide["A"], precision_of(case, "A")
    size, values = max(given.shape[-2:]), result_of(case, 1).unsqueeze(-2)
    matrix, is_open = precision.in_range(given)
    relative: float | Tensor = precision.of_rotations(matrix)
    if case.given.get("driver") == "gesvda":  # It decomposes A'A, in float64.
        exact = reference_spectra.singular_vectors(matrix).values
        condition = largest(exact) / exact[..., -1:].clamp(min=LEAST_DOUBLE)
        relative = condition * (relative + condition * Precision(matrix.dtype).of_rotations(matrix))
        is_open = is_open | (relative >= 1)
    if not case.given["compute_uv"]:
        exact = reference_spectra.singular_vectors(matrix).values
        slack = relative * largest(exact) + size * precision.least
        return {**empty_results(case), 1: within(exact, slack, is_open)}

    left, right = (result_of(case, i, matrix.is_complex()) for i in (0, 2))
    chosen = Spectrum(left, values, adjoint(right))
    is_sorted = everywhere(values[..., 1:] <= values[..., :-1]) & everywhere(values >= 0)
    fits = (
        reference_spectra.decomposes(matrix, chosen, relative, precision.least) & is_sorted
    ) | is_open
    nearest = chosen if fits.all() else _nearest(matrix, chosen, relative)
    pairs = [(left, nearest.left), (values, nearest.values), (right, adjoint(nearest.right))]
    return dict(enumerate(expected_by_fit(fits, pairs, precision, _NOTE)))


@judges("linalg_polar", unless_empty="A")
def _polar(case: Case) -> Ruling:
    """H is unique and well-conditioned. U is neither, so it only has to multiply back."""
    given, precision = case.wide["A"], precision_of(case, "A")
    size, unitary = given.shape[-2], result_of(case, 0, given.is_complex())
    matrix, is_open = precision.in_range(given)
    relative = 2 * precision.of_rotations(matrix) + precision.of_narrowing
    left, values, right = reference_spectra.singular_vectors(matrix)
    positive = (right * values) @ adjoint(right)
    allowed = relative * largest(values) + size * precision.least
    multiplies_back = everywhere(norm(matrix - unitary @ positive, COLUMN) <= allowed)
    fits, nearest = (multiplies_back & (basis_error(unitary) <= relative)) | is_open, unitary
    if not fits.all():
        nearest = _completed(left * (values > allowed), unitary @ right) @ adjoint(right)
    return {
        0: expected_by_fit(fits, [(unitary, nearest)], precision, _NOTE)[0],
        1: within(positive, allowed, is_open),
    }
