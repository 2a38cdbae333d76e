"""Arithmetic on batches of matrices. A value for each whole matrix has the shape (..., 1, 1)."""

from __future__ import annotations

import torch
from torch import Tensor

MATRIX = (-2, -1)
COLUMN = (-2,)
ROW = (-1,)
LEAST_DOUBLE = 2.0**-1022


def transposed(matrix: Tensor) -> Tensor:
    return matrix.transpose(-2, -1)


def adjoint(matrix: Tensor) -> Tensor:
    return transposed(matrix).conj()


def diagonal(matrix: Tensor) -> Tensor:
    """The diagonal, as a row."""
    return matrix.diagonal(0, -2, -1).unsqueeze(-2)


def identity(rows: int, columns: int, like: Tensor) -> Tensor:
    return torch.eye(rows, columns, dtype=like.dtype, device=like.device)


def anywhere(mask: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    return mask.sum(axes, keepdim=True) > 0


def everywhere(mask: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    return ~anywhere(~mask, axes)


def has_nonfinite(values: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    return anywhere(~values.isfinite(), axes)


def largest(values: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    """The largest magnitude, or 0 if there are no elements."""
    sizes = values.abs()
    return sizes.amax(axes, keepdim=True) if sizes.numel() else sizes.sum(axes, keepdim=True)


def scale_of(values: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    """The largest magnitude, kept above zero so that it can be divided by."""
    return largest(values, axes).clamp(min=LEAST_DOUBLE)


def norm(values: Tensor, axes: tuple[int, ...] = MATRIX) -> Tensor:
    """The root of the sum of squares, scaled so that the squares cannot overflow or underflow."""
    sizes = values.abs()
    scale = scale_of(sizes, axes)
    return (sizes / scale).square().sum(axes, keepdim=True).sqrt() * scale


def term_norms(left: Tensor, right: Tensor) -> Tensor:
    """For each element of a product, the root of the sum of the squares of its terms."""
    left, right = left.abs(), right.abs()
    rows, columns = scale_of(left, ROW), scale_of(right, COLUMN)
    left, right = left / rows, right / columns
    roots = (left.square() @ right.square()).sqrt()
    if any(((it > 0) & (it < 1e-70)).any() for it in (left, right)):  # Squares may vanish.
        roots = torch.maximum(roots, left @ right / left.shape[-1] ** 0.5)
    return roots * rows * columns


def phase(values: Tensor) -> Tensor:
    """Each value divided by its magnitude, or 1 for a zero."""
    return values.sgn().masked_fill(values == 0, 1)


def triangle(matrix: Tensor, upper: bool, unit: bool = False) -> Tensor:
    if not unit:
        return matrix.triu() if upper else matrix.tril()
    ones = identity(matrix.shape[-2], matrix.shape[-1], matrix)
    return (matrix.triu(1) if upper else matrix.tril(-1)) + ones


def hermitian_from(matrix: Tensor, upper: bool) -> Tensor:
    """The other triangle is not read, nor is the imaginary part of the diagonal."""
    half = matrix.triu(1) if upper else matrix.tril(-1)
    middle = matrix.diagonal(0, -2, -1)
    return half + adjoint(half) + torch.diag_embed(middle.real if middle.is_complex() else middle)


def basis_error(columns: Tensor) -> Tensor:
    """How far the columns are from orthonormal: the longest column of Q'Q - I."""
    count = columns.shape[-1]
    return largest(norm(adjoint(columns) @ columns - identity(count, count, columns), COLUMN))


def rows_in_order(matrix: Tensor, order: Tensor) -> Tensor:
    """Row i is the matrix's row order[i]."""
    places, matrix = torch.broadcast_tensors(order.unsqueeze(-1), matrix)
    return matrix.gather(-2, places)
