"""How far rounding can move one result of a region."""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.expected import Expected, fits
from firstdiff.referee.core.runs import finite, finite_size, typical_size

_FACTOR = 1.5
# Coarser roundings cannot move a result by much more than its size. Such runs are then only twice
# as far off as real ones, and not 8 times.
_LOST_MARGIN = 4


def _root_mean_square(values: torch.Tensor) -> float:
    largest = float(values.abs().max()) if values.numel() else 0.0
    if not 0 < largest < math.inf:
        return largest
    return largest * float((values / largest).norm()) / math.sqrt(values.numel())


class Spread:
    def __init__(self, exact: torch.Tensor, least_share: float, least_error: float) -> None:
        """Any element may be off by that share of its size and of the typical one, plus that."""
        self._is_float = exact.is_floating_point()
        self.exact = exact.double() if self._is_float else exact
        self._least_share, self._least_error = least_share, least_error
        self._change = torch.zeros_like(self.exact, dtype=torch.float64)
        self._typical_change = 0.0  # The largest root mean square of any run.
        self._is_open = torch.zeros_like(exact, dtype=torch.bool)
        self._may_be_nonfinite = self._is_open

    def add(self, values: torch.Tensor) -> None:
        """Takes the result of a run with roundings."""
        if not self._is_float:
            self.open_where_different(values)
            return
        values = values.double()
        change = finite_size(values - self.exact)
        self._change = torch.max(self._change, change)
        self._typical_change = max(self._typical_change, _root_mean_square(change))
        self._may_be_nonfinite = self._may_be_nonfinite | ~values.isfinite()
        self._is_open = self._is_open | (values.isfinite() & ~self.exact.isfinite())
        self._is_open = self._is_open | self._has_other_sign(values)

    def _has_other_sign(self, values: torch.Tensor) -> torch.Tensor:
        return self.exact.isinf() & (values == -self.exact)

    def open_where_different(self, values: torch.Tensor) -> None:
        if self._is_float:
            self._is_open = self._is_open | (values.double().isnan() & ~self.exact.isnan())
        else:
            self._is_open = self._is_open | (values != self.exact)

    def expected(self, actual: torch.Tensor) -> Expected:
        if not self._is_float:
            return Expected(torch.where(self._is_open, actual, self.exact))
        actual = actual.double()
        is_reversed = self._has_other_sign(actual)
        is_free = self._is_open | (self._may_be_nonfinite & ~actual.isfinite() & ~is_reversed)
        # Any infinity fits one that is expected, so the largest number stands for it there.
        value = torch.where(is_reversed, self.exact.nan_to_num(), self.exact)
        value = torch.where(is_free, actual, value)
        least = (finite_size(self.exact) + typical_size(self.exact)) * self._least_share
        least += self._least_error
        change = _FACTOR * self._change + typical_size(self._change)
        slack = change * (_LOST_MARGIN if self.is_vague else 1) + least
        # All elements together are held more tightly than any single one can be.
        most = _FACTOR * self._typical_change + _root_mean_square(least)
        error = _root_mean_square(finite(actual - value))
        if error <= most:
            return Expected(value, finite(slack))
        note = f"its errors are {error / most:.3g} times what rounding allows" if most else ""
        return Expected(value, finite(slack).clamp(max=most), note)

    def allows(self, actual: torch.Tensor) -> bool:
        return fits(actual, self.expected(actual))

    def error_of(self, actual: torch.Tensor) -> float:
        """The largest of its errors."""
        value = self.expected(actual).value
        errors = (actual.double() - value.double()).abs().nan_to_num(math.inf, math.inf)
        errors = errors.masked_fill(~(actual.double().isfinite() | value.isfinite()), 0)
        return float(errors.max()) if errors.numel() else 0.0

    @property
    def is_vague(self) -> bool:
        """Whether zeros would pass."""
        return _FACTOR * self._typical_change > _root_mean_square(finite(self.exact.double())) > 0
