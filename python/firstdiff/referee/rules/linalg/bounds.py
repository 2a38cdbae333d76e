"""The errors that a call's precision explains, and how residuals become expected elements."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor

from firstdiff.referee.core.case import Case, Expected, Ruling
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.linalg.matrices import (
    COLUMN,
    MATRIX,
    has_nonfinite,
    largest,
    norm,
    scale_of,
    transposed,
)

_NAMED_ROUNDINGS = 1024  # In a result that does not fit, an element this far off is named as wrong.


class Precision:
    def __init__(self, dtype: torch.dtype, narrowest: float = 0.0, on_gpu: bool = False) -> None:
        """`narrowest` is the roundoff of the format that products may round operands to."""
        limits = torch.finfo(dtype)
        self.roundoff = limits.eps / 2 * (2 if dtype.is_complex else 1)
        self.least, self.most = limits.tiny, limits.max
        self.subnormal = limits.tiny * limits.eps
        self.of_narrowing = 8 * narrowest if narrowest > self.roundoff else 0.0
        self._on_gpu = on_gpu

    def _of_additions(self, terms: int) -> float:
        """Roundings add up like a random walk, or linearly if the terms are equal."""
        return (8 + 8 * math.sqrt(terms) + terms / 8) * self.roundoff

    def of_sums(self, terms: int) -> float:
        """Relative to the terms' root sum of squares. Unlike LAPACK, cuBLAS may narrow operands."""
        return self._of_additions(terms) + (self.of_narrowing if self._on_gpu else 0)

    def of_reflections(self, matrix: Tensor) -> float:
        """Relative to the length of a column. Each reflection sums twice: for its own length, and
        for its product with the column."""
        count, length = sorted(matrix.shape[-2:])
        return 2 * self._of_additions(length) + count * self.roundoff

    def of_rotations(self, matrix: Tensor) -> float:
        """Relative to the norm of a matrix that is made diagonal, after reflections from both
        sides. LAPACK's iteration drops what is below a tolerance of its own. On a GPU, each of
        Jacobi's sweeps turns a column once for every other, and changes its length a little."""
        dropped = 2 * min(100, max(10, math.pow(self.roundoff, -1 / 8)))
        turns = min(matrix.shape[-2:]) * (48 if self._on_gpu else 2)
        return 2 * self.of_reflections(matrix) + (dropped + turns) * self.roundoff

    def of_squares(self, matrix: Tensor, lengths: Tensor) -> Tensor | float:
        """cuBLAS's batched reflections sum unscaled squares, which may underflow or overflow. This
        is the relative error of those sums, for the remaining `lengths` of the columns."""
        if not self._on_gpu or matrix.dim() < 3:
            return 0.0
        columns = norm(matrix, COLUMN)
        lengths = torch.maximum(lengths, self.roundoff * columns[..., : lengths.shape[-1]])
        lost = largest(finite((math.sqrt(self.subnormal) / lengths).square())) * matrix.shape[-2]
        return lost.masked_fill(largest(columns) > math.sqrt(self.most / 4), math.inf)

    def in_range(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Zeroes each matrix that is not finite, or so large that a reflection of it may overflow.
        Returns the matrices, and a mask of those that were zeroed."""
        is_beyond = has_nonfinite(matrix) | (norm(finite(matrix)) > self.most / 4)
        return matrix.masked_fill(is_beyond, 0), is_beyond


def precision_of(case: Case, argument: str) -> Precision:
    return Precision(case.given[argument].dtype, case.roundoff, case.on_gpu)


def result_of(case: Case, position: int, is_complex: bool = False) -> Tensor:
    """A float result in float64 or complex128, or an integer one as it is."""
    result: Tensor | None = case.results[position]
    if result is None:
        raise ValueError(f"the call has no result {position}")
    if is_complex:
        return torch.complex(result[..., 0].double(), result[..., 1].double())
    return result.double() if result.is_floating_point() else result


def within(value: Tensor, slack: Tensor, is_open: Tensor, note: str = "") -> Expected:
    """Any result passes where `is_open`."""
    value, slack, is_open = torch.broadcast_tensors(value, slack, is_open)
    is_open = is_open | slack.isnan()
    return Expected(value.masked_fill(is_open, 0), slack.masked_fill(is_open, math.inf), note)


def empty_results(case: Case) -> Ruling:
    """Accepts the empty results, which were not asked for, but which a float64 call may fill."""
    present = (i for i, result in enumerate(case.results) if result is not None)
    results = {i: result_of(case, i) for i in present}
    return {i: Expected(result) for i, result in results.items() if result.numel() == 0}


def slack_of(expected: Expected) -> Tensor:
    slack = torch.as_tensor(expected.slack, dtype=torch.float64, device="cpu")
    return slack.expand(expected.value.shape)


def flipped(expected: Expected) -> Expected:
    """The same expectation for the transposed matrix."""
    return Expected(transposed(expected.value), transposed(slack_of(expected)), expected.note)


def expected_by_fit(
    fits: Tensor,
    pairs: Sequence[tuple[Tensor, Tensor]],
    precision: Precision,
    note: str,
    axes: tuple[int, ...] = MATRIX,
) -> list[Expected]:
    """Expectations that pass where `fits`, and elsewhere fail at the elements that are farthest
    from the right ones. Each pair is a result and a right result near it."""
    scales = [scale_of(finite(right), axes) for _, right in pairs]
    worst = torch.zeros((), dtype=torch.float64, device="cpu")
    is_broken = torch.zeros_like(fits)
    for (result, right), scale in zip(pairs, scales):
        worst = torch.maximum(worst, largest((finite(result) - finite(right)) / scale, axes))
        is_broken = is_broken | has_nonfinite(result, axes)
    # If float64 has the fault too, there is no right value to show.
    is_unknown = ~fits & ~is_broken & (worst <= 4 * precision.roundoff)
    share = (worst / 8).clamp(max=_NAMED_ROUNDINGS * precision.roundoff).masked_fill(fits, 0)
    expected = []
    for (result, right), scale in zip(pairs, scales):
        passes = fits | (is_broken & result.isfinite())  # If there is a NaN, only it is blamed.
        value = torch.where(passes, result, finite(right).masked_fill(is_unknown, math.nan))
        expected.append(within(value, share * scale, fits & ~result.isfinite(), note))
    return expected
