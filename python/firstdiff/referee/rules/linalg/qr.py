"""A = Q R, and Householder's reflectors, of which Q is the product."""

from __future__ import annotations

from typing import Any, Mapping

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg.bounds import (
    Precision,
    empty_results,
    expected_by_fit,
    precision_of,
    result_of,
)
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    adjoint,
    basis_error,
    diagonal,
    everywhere,
    identity,
    norm,
    phase,
    transposed,
    triangle,
)

_NOTE = "Q is not orthonormal, R is not triangular, or Q R is not the matrix, within rounding"
_BLOCK = 32  # Reflectors that are applied at once.


def _reflected(packed: Tensor, scales: Tensor, matrix: Tensor, inverse: bool = False) -> Tensor:
    """Q M, or Q' M if `inverse`, where Q is the product of the reflectors I - tau v v'."""
    count = scales.shape[-1]
    vectors = triangle(packed[..., :count], upper=False, unit=True)
    starts = range(0, count, _BLOCK)
    for start in starts if inverse else reversed(starts):
        block, taus = vectors[..., start : start + _BLOCK], scales[..., start : start + _BLOCK]
        # The product of these reflectors is I - V T V'.
        overlaps, weights = adjoint(block) @ block, torch.diag_embed(taus)
        for i in range(1, taus.shape[-1]):
            earlier = weights[..., :i, :i] @ overlaps[..., :i, i : i + 1]
            weights[..., :i, i : i + 1] = -earlier * taus[..., i, None, None]
        matrix = matrix - block @ (
            (adjoint(weights) if inverse else weights) @ (adjoint(block) @ matrix)
        )
    return matrix


def _fits(matrix: Tensor, q: Tensor | None, r: Tensor, precision: Precision) -> Tensor:
    """Without Q, it compares R'R with A'A, with the columns of both scaled to length 1."""
    of_squares = precision.of_squares(matrix, diagonal(finite(r)).abs())
    relative = precision.of_reflections(matrix) + 2 * of_squares
    lengths = norm(matrix, COLUMN) + matrix.shape[-2] * precision.least / relative
    if q is None:
        scaled, scaled_r = matrix / lengths, r / lengths
        residual = adjoint(scaled) @ scaled - adjoint(scaled_r) @ scaled_r
        fits = everywhere(residual.abs() <= 2 * relative)
    else:
        multiplies_back = everywhere(norm(matrix - q @ r, COLUMN) <= relative * lengths)
        fits = multiplies_back & (basis_error(q) <= relative)
    return (fits & everywhere(r.tril(-1) == 0)) | (of_squares >= 1)


@judges("linalg_qr", unless_empty="A")
def _qr(case: Case) -> Ruling:
    given, mode, precision = case.wide["A"], case.given["mode"], precision_of(case, "A")
    matrix, is_open = precision.in_range(given)
    q, r = (result_of(case, i, matrix.is_complex()) for i in range(2))
    fits = _fits(matrix, None if mode == "r" else q, r, precision) | is_open
    right_q, right_r = q, r
    if not fits.all():
        right_q, right_r = torch.linalg.qr(matrix, "complete" if mode == "complete" else "reduced")
        turns = transposed(phase((right_r.conj() * finite(r)).sum(-1).unsqueeze(-2)))
        right_q, right_r = right_q * adjoint(turns), right_r * turns
    if mode == "r":
        return {
            **empty_results(case),
            1: expected_by_fit(fits, [(r, right_r)], precision, _NOTE)[0],
        }
    return dict(enumerate(expected_by_fit(fits, [(q, right_q), (r, right_r)], precision, _NOTE)))


@judges("geqrf", unless_empty="self")
def _geqrf(case: Case) -> Ruling:
    given, precision = case.wide["self"], precision_of(case, "self")
    (matrix, is_open), steps = precision.in_range(given), min(given.shape[-2:])
    packed, scales = (result_of(case, i, matrix.is_complex()) for i in range(2))
    q = _reflected(packed, scales, identity(matrix.shape[-2], steps, matrix))
    fits = _fits(matrix, q, packed[..., :steps, :].triu(), precision) | is_open
    right_packed, right_scales = (packed, scales) if fits.all() else torch.geqrf(matrix)
    pairs = [(packed, right_packed), (scales.unsqueeze(-2), right_scales.unsqueeze(-2))]
    return dict(enumerate(expected_by_fit(fits, pairs, precision, _NOTE)))


@judges("linalg_householder_product")
def _householder_product(case: Case) -> Ruling:
    def product(given: Mapping[str, Any]) -> list[Tensor | None]:
        packed = given["input"]
        ones = identity(packed.shape[-2], packed.shape[-1], packed).expand(packed.shape)
        return [_reflected(packed, given["tau"], ones)]

    return case.by_formula(product)


@judges("ormqr")
def _ormqr(case: Case) -> Ruling:
    def product(given: Mapping[str, Any]) -> list[Tensor | None]:
        packed, scales, other = given["self"], given["input2"], given["input3"]
        if given["left"]:
            return [_reflected(packed, scales, other, given["transpose"])]
        return [adjoint(_reflected(packed, scales, adjoint(other), not given["transpose"]))]

    return case.by_formula(product)
