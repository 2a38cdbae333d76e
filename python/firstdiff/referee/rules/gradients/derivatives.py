"""Checks a gradient by finite differences of its forward pass."""

from __future__ import annotations

import math
from typing import Callable, Iterator, NamedTuple

import torch

_ROUNDING = 64 * 2.0**-53  # The error of one output, after the few operations that make it.
# Steps, as shares of the operand's elements. The shortest is for many elements at once.
_JOINT_STEP = 2.0**-25
_STEP = 2.0**-22
_WIDER_STEP = 2.0**-18
_CONSTANTS = 2.0**-21  # Some float64 kernels have float32 constants, such as a sixth.
_LINEAR_ERROR = 2.0**-40
_MOST_PROBES = 160


class Function(NamedTuple):
    """A forward pass in float64, as a function of one operand."""

    at: Callable[[torch.Tensor], torch.Tensor]
    point: torch.Tensor | None  # None if it is linear.
    is_elementwise: bool = False
    reach: torch.Tensor | None = None  # How far its domain extends around each element.


class Slope(NamedTuple):
    """Every derivative, from either side, lies within `spread` of `value`."""

    value: torch.Tensor
    spread: torch.Tensor

    def rules_out(self, claimed: torch.Tensor, slack: torch.Tensor | float = 0.0) -> torch.Tensor:
        is_known = self.value.isfinite() & self.spread.isfinite()
        return is_known & ~((claimed - self.value).abs() <= self.spread + slack)


class Derivatives:
    """Derivatives of the weighted sum of a function's outputs. Operands are flattened."""

    def __init__(self, function: Function, weights: torch.Tensor, shape: torch.Size) -> None:
        self._function, self._weights, self._shape = function, weights, shape
        generator = torch.Generator(device="cpu").manual_seed(0)
        self._draws = torch.empty(shape.numel(), dtype=torch.float64, device="cpu")
        self._draws.uniform_(-1, 1, generator=generator)
        if function.point is None:
            return
        self._point = function.point.expand(shape).reshape(-1)
        self._outputs = self._at(self._point)
        sizes = self._point.abs()
        self._sizes = sizes.masked_fill_(~sizes.isfinite(), 0)
        self._typical = float(sizes.clamp(max=1).mean()) or 1.0

    def _at(self, operand: torch.Tensor) -> torch.Tensor:
        return self._function.at(operand.reshape(self._shape))

    def fits_weights(self) -> bool:
        """Whether there is a weight for each output, or one for all."""
        if self._function.point is None:
            return True
        pairs = zip(reversed(self._weights.shape), reversed(self._outputs.shape))
        fits = self._weights.dim() <= self._outputs.dim() and all(a in (1, b) for a, b in pairs)
        return fits or self._weights.numel() == 1

    def _scales(self, is_close: bool = False) -> torch.Tensor:
        """The magnitude that each element's step is relative to, or 0 if it cannot be moved."""
        scales = self._sizes.clamp(min=self._typical)
        if is_close:
            scales = torch.where(self._sizes > 0, self._sizes, scales)
        if self._function.reach is not None:
            scales = torch.min(scales, self._function.reach.expand(self._shape).reshape(-1))
        return scales.masked_fill(~self._point.isfinite(), 0)

    def _move(self, step: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, Slope]:
        """Returns the step as it was rounded, the most that rounding adds to the change, and the
        change of each weighted output. The change's spread is the gap between the two sides."""
        above, below = self._point + step, self._point - step
        below = torch.where(step != 0, self._point - (above - self._point), below)
        rise, fall = self._at(above) - self._outputs, self._outputs - self._at(below)
        taken = ((above - below) / 2).masked_fill_(step == 0, 0)
        # An output may be a small difference of numbers near 1, or the end of a long sum.
        terms = len(self._point) / max(self._outputs.numel(), 1)
        noise = (self._outputs.abs() + 1) * (_ROUNDING * (1 + math.sqrt(terms) / 16))
        change, size = self._weights * (rise + fall) / 2, self._weights.abs()
        gap = size * (rise - fall).abs() / 2
        return taken, size * noise, Slope(change, gap)

    def _along(self, direction: torch.Tensor) -> tuple[torch.Tensor, Slope]:
        """Returns the direction as it was rounded, and the change of the whole sum along it."""
        if self._function.point is None:
            outputs = self._at(direction)
            terms = (self._weights * outputs).masked_fill_(outputs == 0, 0)
            touched = self._weights.masked_fill((outputs == 0) | ~self._weights.isfinite(), 0)
            spread = _LINEAR_ERROR * (terms.abs().sum() + touched.abs().sum())
            return direction, Slope(terms.sum(), spread)
        taken, noise, (change, gap) = self._move(direction)
        return taken, Slope(change.sum(), gap.sum() + noise.norm())

    def _steps(self) -> Iterator[torch.Tensor]:
        yield self._scales() * _WIDER_STEP
        yield self._scales(is_close=True) * _STEP

    def of_element(self, position: int) -> Slope:
        """The derivative by one element of the operand."""
        unit = torch.zeros_like(self._draws)
        unit[position] = 1
        if self._function.point is None:
            return self._along(unit)[1]
        slopes = []
        for step in self._steps():
            taken, (change, spread) = self._along(unit * step)
            slopes.append(_per_step(change, spread, taken[position]))
        return _either(*slopes)

    def of_each(self, claimed: torch.Tensor) -> Slope:
        """All derivatives of an elementwise function. A second step size confirms any mismatch."""
        slopes = []
        for step in self._steps():
            taken, noise, (change, gap) = self._move(step)
            slopes.append(_per_step(change.reshape(-1), (gap + noise).reshape(-1), taken))
            if not slopes[0].rules_out(claimed).any():
                return slopes[0]
        return _either(*slopes)

    def direction_for(self, claimed: torch.Tensor) -> torch.Tensor:
        """A random direction with the gradient's signs, so that errors of one kind add up."""
        signs = torch.where(claimed == 0, self._draws, claimed).sign()
        direction = (signs * (1 + self._draws.abs()) / 2).masked_fill_(~claimed.isfinite(), 0)
        return (
            direction if self._function.point is None else direction * self._scales() * _JOINT_STEP
        )

    def refute(self, claimed: torch.Tensor, direction: torch.Tensor) -> bool:
        """Whether <g, J v> differs from <J'g, v>."""
        taken, slope = self._along(direction)
        terms = (claimed * taken).masked_fill_(taken == 0, 0)
        return bool(slope.rules_out(terms.sum(), _LINEAR_ERROR * terms.abs().sum()))

    def suspects(self, claimed: torch.Tensor, direction: torch.Tensor) -> Iterator[int]:
        """Bisects the direction's support, and yields the elements that mismatch, in order."""
        ranges = [(0, len(direction))]
        for _ in range(_MOST_PROBES):
            if not ranges:
                return
            start, end = ranges.pop()
            part = torch.zeros_like(direction)
            part[start:end] = direction[start:end]
            if not part.any() or not self.refute(claimed, part):
                continue
            if end - start == 1:
                yield start
            else:
                middle = (start + end) // 2
                ranges += [(middle, end), (start, middle)]


def _per_step(change: torch.Tensor, spread: torch.Tensor, step: torch.Tensor) -> Slope:
    return Slope(change / step, (spread + _CONSTANTS * change.abs()) / step)


def _either(wide: Slope, close: Slope) -> Slope:
    """Where two steps disagree, both may be too long for the function's features."""
    apart = (wide.value - close.value).abs()
    return Slope(wide.value, torch.max(wide.spread, close.spread) + 4 * apart)
