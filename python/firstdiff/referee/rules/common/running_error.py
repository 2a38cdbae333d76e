"""Arithmetic in float64 that carries a bound on the error of the same steps in a kernel."""

from __future__ import annotations

import math

import torch

from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype


def wide(value: float | list[float] | torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64, device="cpu")


class Bounded:
    """A kernel that computes in `dtype` has a number within `error` of `value`."""

    def __init__(self, value: torch.Tensor, error: torch.Tensor, dtype: torch.dtype) -> None:
        self.value, self.error, self.dtype = value, error, dtype

    @staticmethod
    def exact(value: float | torch.Tensor, dtype: torch.dtype) -> Bounded:
        return Bounded(wide(value), wide(0), working_dtype(dtype))

    @staticmethod
    def constant(value: float, dtype: torch.dtype) -> Bounded:
        """A number that the kernel may round to `dtype`."""
        exact = wide(value)
        working = working_dtype(dtype)
        error = (wide(exact.to(dtype)) - exact).abs() + roundoff_of(working) * exact.abs()
        return Bounded(exact, error, working)

    def slack(self) -> torch.Tensor:
        """After an overflow or a division by what may be zero, any value is possible."""
        error = self.error.expand_as(self.value)
        if math.isfinite(float(error.sum())):
            return error
        error = error.masked_fill(torch.isnan(error), math.inf)
        return error.masked_fill(~torch.isfinite(self.value), 0)

    def _rounded(self, value: torch.Tensor, error: torch.Tensor) -> Bounded:
        """Two roundings are allowed for each step, since a kernel may order its steps otherwise."""
        limits = torch.finfo(self.dtype)
        size = value.abs().add_(error)
        size.masked_fill_(size > limits.max, math.inf)
        error = size.mul_(limits.eps).add_(error).add_(least_subnormal(self.dtype))
        return Bounded(value, error, self.dtype)

    def widened(self, error: torch.Tensor) -> Bounded:
        return Bounded(self.value, self.error + error, self.dtype)

    def __neg__(self) -> Bounded:
        return Bounded(-self.value, self.error, self.dtype)

    def __add__(self, other: Bounded) -> Bounded:
        return self._rounded(self.value + other.value, self.error + other.error)

    def __sub__(self, other: Bounded) -> Bounded:
        return self._rounded(self.value - other.value, self.error + other.error)

    def __mul__(self, other: Bounded) -> Bounded:
        error = self.value.abs() * other.error + (other.value.abs() + other.error) * self.error
        return self._rounded(self.value * other.value, error)

    def __truediv__(self, other: Bounded) -> Bounded:
        value = self.value / other.value
        least = (other.value.abs() - other.error).clamp(min=0)
        return self._rounded(value, (self.error + value.abs() * other.error) / least)

    def __pow__(self, exponent: float) -> Bounded:
        """The base must not be negative. CUDA's `pow` is within four units in the last place."""
        value = self.value**exponent
        error = ((self.value + self.error) ** exponent - value).abs()
        return self._rounded(value, error + 3 * torch.finfo(self.dtype).eps * value)

    def sqrt(self) -> Bounded:
        value = self.value.sqrt()
        root = self.error.sqrt()
        error = self.error / torch.max(value, root).clamp(min=torch.finfo(torch.float64).tiny)
        return self._rounded(value, error)

    def maximum(self, other: Bounded) -> Bounded:
        error = torch.max(self.error, other.error)
        return Bounded(torch.max(self.value, other.value), error, self.dtype)
