"""Reference spectra in float64, for results that lack the vectors that would verify them.

PyTorch computes them, and they are trusted only if they multiply back to the matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg.bounds import Precision
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    adjoint,
    basis_error,
    everywhere,
    largest,
    norm,
    transposed,
)

UNVERIFIED = "PyTorch's decomposition in float64 does not multiply back to the matrix"


class Spectrum(NamedTuple):
    """A = U diag(values) V', with the values as a row."""

    left: Tensor
    values: Tensor
    right: Tensor


def decomposes(
    matrix: Tensor, spectrum: Spectrum, relative: float | Tensor, least: float
) -> Tensor:
    """Whether the spectrum multiplies back. Extra columns of U or V need only be orthonormal."""
    left, values, right = spectrum
    if matrix.shape[-2] < matrix.shape[-1]:
        return decomposes(adjoint(matrix), Spectrum(right, values, left), relative, least)
    residual = matrix @ right - left[..., : values.shape[-1]] * values
    allowed = relative * largest(values) + max(matrix.shape[-2:]) * least
    fits = everywhere(norm(residual, COLUMN) <= allowed) & (basis_error(left) <= relative)
    return fits if right is left else fits & (basis_error(right) <= relative)


def _verified(matrix: Tensor, spectrum: Spectrum) -> Spectrum:
    precision = Precision(matrix.dtype)
    relative = precision.of_rotations(matrix)
    if not decomposes(matrix, spectrum, relative, precision.least).all():
        raise UndecidedError(UNVERIFIED)
    return spectrum


def proposed_eigenvectors(matrix: Tensor) -> Spectrum:
    values, vectors = torch.linalg.eigh(matrix)
    return Spectrum(vectors, values.unsqueeze(-2), vectors)


def proposed_singular_vectors(matrix: Tensor) -> Spectrum:
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    return Spectrum(left, values.unsqueeze(-2), adjoint(right))


def eigenvectors(matrix: Tensor) -> Spectrum:
    return _verified(matrix, proposed_eigenvectors(matrix))


def singular_vectors(matrix: Tensor) -> Spectrum:
    return _verified(matrix, proposed_singular_vectors(matrix))


def orthonormalized(columns: Tensor) -> Tensor:
    """The nearest orthonormal columns."""
    left, _, right = proposed_singular_vectors(finite(columns))
    return left @ adjoint(right)


def nearest_basis(vectors: Tensor, values: Tensor, chosen: Tensor, gap: Tensor) -> Tensor:
    """Turns the vectors to match the signs of `chosen`, and its basis where values repeat."""
    are_equal = (values - transposed(values)).abs() <= gap
    return vectors @ orthonormalized((adjoint(vectors) @ finite(chosen)) * are_equal)
