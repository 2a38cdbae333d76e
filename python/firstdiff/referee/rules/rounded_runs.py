"""Allowed errors for a long chain of steps, from runs that round wherever a kernel may.

A bound that is carried through a recurrence grows with every step, though the errors do not.
"""

from __future__ import annotations

import math
from typing import Callable, List, Optional

import torch

from firstdiff.pieces import CPU
from firstdiff.referee.case import Case, Expected, Ruling, UndecidedError
from firstdiff.referee.rules.agreement import agrees, roundoff_of

_SCALES = (0.571, 0.683, 0.797, 0.929)  # Each run rounds on a grid of its own.
_DEVIATIONS = 7
_SUM_STEPS = 16  # What a float32 or float64 sum, or a library's function, is off by.
_HALF_UNDERFLOW = 1.5 * 2.0 ** (52 - 24)  # A sum with it keeps multiples of 2^-24.


class Rounding:
    """Without arguments, it leaves everything as it is."""

    def __init__(
        self, dtype: torch.dtype | None = None, factors: float = 0, scale: float = 1
    ) -> None:
        """`factors` is the roundoff of what enters a matrix product."""
        self._dtype, self._scale = dtype, scale
        self._summed = _SUM_STEPS * 2.0 ** (-53 if dtype == torch.float64 else -24)
        self._stored = max(self._summed, roundoff_of(dtype)) if dtype else 0.0
        self.factors = max(self._summed, factors) if dtype else 0.0
        self._generator = torch.Generator(device=CPU).manual_seed(int(1000 * scale))

    def stored(self, x: torch.Tensor) -> torch.Tensor:
        """As it is written to memory between two kernels."""
        return self._rounded(x, self._stored)

    def factor(self, x: torch.Tensor) -> torch.Tensor:
        """A stored number, as a matrix product reads it."""
        return self._rounded(x, self.factors if self.factors > self._stored else self._summed)

    def activated(self, x: torch.Tensor) -> torch.Tensor:
        """A sigmoid or tanh, whose error does not shrink with its value."""
        return self.stored(x + self._summed / 2 * self.signs(x)) if self._dtype else x

    def signs(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(like).bernoulli_(0.5, generator=self._generator) * 2 - 1

    def _rounded(self, x: torch.Tensor, roundoff: float) -> torch.Tensor:
        if self._dtype is None:
            return x
        scaled = x * self._scale
        split = scaled * (2.0**53 * roundoff + 1)  # Veltkamp's splitting.
        rounded = split - (split - scaled)
        if self._dtype == torch.float16 and roundoff == self._stored:
            rounded = rounded + _HALF_UNDERFLOW - _HALF_UNDERFLOW
        return torch.where(torch.isfinite(rounded), rounded / self._scale, x)


Formula = Callable[[Rounding], List[Optional[torch.Tensor]]]


def by_rounded_runs(
    case: Case, formula: Formula, dtype: torch.dtype, factors: float, note: str = ""
) -> Ruling:
    """`dtype` is that in which the kernel keeps what it has computed so far."""
    exact = {
        position: value
        for position, (value, result) in enumerate(zip(formula(Rounding()), case.results))
        if value is not None and result is not None
    }
    squares = {position: torch.zeros_like(value) for position, value in exact.items()}
    for scale in _SCALES:
        rounded = formula(Rounding(dtype, factors, scale))
        for position, value in exact.items():
            squares[position] += (rounded[position] - value) ** 2 / len(_SCALES)
    ruling, all_agree, is_vague = {}, True, False
    for position, value in exact.items():
        result = case.results[position]
        assert result is not None
        slack = _slack(squares[position], value, dtype).reshape(result.shape)
        value = value.reshape(result.shape)
        ruling[position] = Expected(value, slack, note)
        all_agree &= bool(agrees(result, value, slack).all())
        is_vague |= position == 0 and _is_vague(value, slack, dtype)
    if all_agree and is_vague:
        raise UndecidedError("its steps magnify rounding until any result could be right")
    return ruling


def _slack(squares: torch.Tensor, value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A few runs say little about one element, so its row and its column speak for it too."""
    if squares.numel() == 0:
        return squares
    table = squares.masked_fill(~torch.isfinite(squares), 0).reshape(-1, squares.shape[-1])
    rows, columns = table.mean(1, keepdim=True), table.mean(0, keepdim=True)
    typical = rows * (columns / table.mean().clamp(min=1e-300)).clamp(min=1)
    if len(table) < 8:  # Nor does a short column.
        typical = typical.clamp(min=float(table.mean()))
    deviation = torch.max(table, typical).sqrt().reshape(squares.shape)
    least = float(torch.finfo(torch.promote_types(dtype, torch.float32)).tiny)
    size = value.abs().masked_fill(~torch.isfinite(value), 0)
    return _DEVIATIONS * deviation + roundoff_of(dtype) * size + 64 * least


def _is_vague(value: torch.Tensor, slack: torch.Tensor, dtype: torch.dtype) -> bool:
    size = math.sqrt(float((value * value).mean())) if value.numel() else 0
    return size > torch.finfo(dtype).tiny and float((slack > size).double().mean()) > 0.5
