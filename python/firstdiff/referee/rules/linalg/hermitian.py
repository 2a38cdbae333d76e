"""A V = V diag(values) for a Hermitian matrix, and its square root."""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.rules.linalg import reference_spectra
from firstdiff.referee.rules.linalg.bounds import (
    empty_results,
    expected_by_fit,
    precision_of,
    result_of,
    within,
)
from firstdiff.referee.rules.linalg.matrices import (
    adjoint,
    everywhere,
    has_nonfinite,
    hermitian_from,
    largest,
    transposed,
)
from firstdiff.referee.rules.linalg.reference_spectra import Spectrum

_NOTE = "the vectors are not orthonormal, or not those of their values, within rounding"


@judges("_linalg_eigh", "_symeig_helper")
def _eigh(case: Case) -> Ruling:
    if case.operator == "_symeig_helper":
        name, upper, has_vectors = "self", case.given["upper"], case.given["eigenvectors"]
    else:
        name, upper, has_vectors = "A", case.given["UPLO"] in "Uu", case.given["compute_v"]
    given, precision = hermitian_from(case.wide[name], upper), precision_of(case, name)
    if given.numel() == 0:
        return {}
    (matrix, is_open), size = precision.in_range(given), given.shape[-1]
    relative = precision.of_rotations(matrix)
    values = result_of(case, 0).unsqueeze(-2)
    if not has_vectors:
        right = reference_spectra.eigenvectors(matrix).values
        slack = relative * largest(right) + size * precision.least
        return {**empty_results(case), 0: within(right, slack, is_open)}

    vectors = result_of(case, 1, matrix.is_complex())
    fits = reference_spectra.decomposes(
        matrix, Spectrum(vectors, values, vectors), relative, precision.least
    )
    fits = (fits & everywhere(values[..., 1:] >= values[..., :-1])) | is_open
    right_values, right_vectors = values, vectors
    if not fits.all():
        right_vectors, right_values, _ = reference_spectra.proposed_eigenvectors(matrix)
        gap = relative * largest(right_values)
        right_vectors = reference_spectra.nearest_basis(right_vectors, right_values, vectors, gap)
    pairs = [(values, right_values), (vectors, right_vectors)]
    return dict(enumerate(expected_by_fit(fits, pairs, precision, _NOTE)))


@judges("linalg_matrix_sqrth", unless_empty="self")
def _square_root(case: Case) -> Ruling:
    given, precision = hermitian_from(case.wide["self"], upper=False), precision_of(case, "self")
    size, result = given.shape[-1], result_of(case, 0, given.is_complex())
    matrix, is_open = precision.in_range(given)
    vectors, values, _ = reference_spectra.eigenvectors(matrix)
    relative = precision.of_rotations(matrix)
    moved, least = relative * largest(values) + size * precision.least, values[..., :1]
    roots = values.clamp(min=0).sqrt()
    # Between two eigenvectors, a change of the matrix by e moves its root by e over the sum of
    # their roots, and by at most sqrt(e).
    allowed = 2 * moved / torch.maximum(roots + transposed(roots), moved.sqrt())
    allowed = allowed + (relative + precision.of_narrowing) * largest(roots)
    right = (vectors * roots) @ adjoint(vectors)
    fits = everywhere((adjoint(vectors) @ (result - right) @ vectors).abs() <= allowed)
    is_open = is_open | (least < -moved) | ((least <= moved) & has_nonfinite(result))
    note = "this is not the positive-definite root, within rounding"
    return {0: expected_by_fit(fits | is_open, [(result, right)], precision, note)[0]}
