"""Allowed errors for a long chain of steps, from runs that round wherever a kernel may.

A worst-case bound would grow with every step of a recurrence, though the real errors do not.
"""

from __future__ import annotations

import math
from typing import Any, Callable, List, NamedTuple, Optional

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError
from firstdiff.referee.core.expected import fits
from firstdiff.referee.core.runs import finite, finite_size
from firstdiff.tensors.dtypes import roundoff_of, working_dtype
from firstdiff.tensors.pieces import CPU

_SCALES = (0.571, 0.683, 0.797, 0.929)  # Each run rounds on a grid of its own.
_DEVIATIONS = 7
_SUM_STEPS = 16  # The error of a float32 or float64 sum, or of a library function, in roundoffs.
_TRUNCATION = 0.3  # Truncating to TF32 loses 0.72 roundoffs on average. _DEVIATIONS scales this up.
_HALF_UNDERFLOW = 1.5 * 2.0 ** (52 - 24)  # Adding and subtracting it rounds to multiples of 2^-24.


class Arithmetic(NamedTuple):
    dtype: torch.dtype  # The dtype of the kernel's intermediate results.
    factors: float = 0  # The roundoff of what enters a matrix product.
    functions: float = 0  # The absolute error of a sigmoid or tanh.


class Rounding:
    """Imitates a kernel's rounding. Without arguments, it changes nothing."""

    def __init__(self, arithmetic: Arithmetic | None = None, scale: float = 1) -> None:
        dtype, factors, functions = arithmetic or (None, 0.0, 0.0)
        self._dtype, self._scale = dtype, scale
        self._unit = 2.0 ** (-53 if dtype == torch.float64 else -24)
        self._summed = _SUM_STEPS * self._unit
        self._stored = max(self._summed, roundoff_of(dtype)) if dtype else 0.0
        self._functions = max(self._summed, functions)
        self.factors = max(self._summed, factors) if dtype else 0.0
        self._generator = torch.Generator(device=CPU).manual_seed(int(1000 * scale))

    def stored(self, x: torch.Tensor) -> torch.Tensor:
        """Rounds a number as writing it to memory between two kernels does."""
        return self._rounded(x, self._stored)

    def factor(self, x: torch.Tensor) -> torch.Tensor:
        """Rounds a stored number as a matrix product does when it reads it."""
        if self.factors <= self._stored:
            return self._rounded(x, self._summed)
        return self._rounded(x, self.factors) * (1 - _TRUNCATION * self.factors)

    def constant(self, x: torch.Tensor) -> torch.Tensor:
        """Rounds a constant, which even a float64 kernel computes in float32."""
        return self._rounded(x, max(self._stored, _SUM_STEPS * 2.0**-24))

    def summed(self, x: torch.Tensor, count: int) -> torch.Tensor:
        """Adds a long running sum's error: a random walk, plus drift for similar terms."""
        if self._dtype is None or x.numel() == 0:
            return x
        size = finite_size(x)
        wandering = self._unit * math.sqrt(count) / 4 * (size + size.mean())
        return x + self.signs(x) * (wandering + min(count * self._unit / 16, 2.0**-10) * size)

    def activated(self, x: torch.Tensor) -> torch.Tensor:
        """The error of a sigmoid or tanh does not shrink with it, and is equal for equal values."""
        if self._dtype is None:
            return x
        return self.stored(x + self._functions * torch.sin((5000 * x + 40) * self._scale))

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


@torch.no_grad()
def by_rounded_runs(case: Case, formula: Formula, arithmetic: Arithmetic, note: str = "") -> Ruling:
    dtype = arithmetic.dtype
    exact = {
        position: value
        for position, (value, result) in enumerate(zip(formula(Rounding()), case.results))
        if value is not None and result is not None
    }
    squares = {position: torch.zeros_like(value) for position, value in exact.items()}
    for scale in _SCALES:
        rounded: list[Any] = formula(Rounding(arithmetic, scale))
        for position, value in exact.items():
            squares[position] += (rounded[position] - value) ** 2 / len(_SCALES)
    ruling, all_agree, is_vague = {}, True, False
    for position, value in exact.items():
        result = case.results[position]
        slack = _slack(squares[position], value, dtype).reshape(result.shape)
        value = value.reshape(result.shape)
        ruling[position] = Expected(value, slack, note)
        all_agree &= fits(result, ruling[position])
        is_vague |= position == 0 and _is_vague(value, slack, dtype)
    if all_agree and is_vague:
        raise UndecidedError("its steps magnify rounding until any result could be right")
    return ruling


def _slack(squares: torch.Tensor, value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A few runs say little about one element, so the errors of its row and column count too."""
    if squares.numel() == 0:
        return squares
    table = finite(squares).reshape(-1, squares.shape[-1])
    rows, columns = table.mean(1, keepdim=True), table.mean(0, keepdim=True)
    typical = rows * (columns / table.mean().clamp(min=1e-300)).clamp(min=1)
    if len(table) < 8:  # A short column says little too.
        typical = typical.clamp(min=float(table.mean()))
    deviation = torch.max(table, typical).sqrt().reshape(squares.shape)
    least = float(torch.finfo(working_dtype(dtype)).tiny)
    size = finite_size(value)
    return _DEVIATIONS * deviation + roundoff_of(dtype) * size + 64 * least


def _is_vague(value: torch.Tensor, slack: torch.Tensor, dtype: torch.dtype) -> bool:
    size = math.sqrt(float((value * value).mean())) if value.numel() else 0
    return size > torch.finfo(dtype).tiny and float((slack > size).double().mean()) > 0.5
