"""Tests whether independent draws could have come from their distributions.

Each draw is described by its two tail probabilities, which are uniform for a correct sampler.
Rounding only ever makes the probabilities that are used here larger, and each test is a Chernoff
bound, so the rate of false alarms is at most `FALSE_ALARMS`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

FALSE_ALARMS = 1e-12  # For one call of `unlikely`. A layer makes one for each of its pieces.
UNIFORM_STEP = 2.0**-22  # The most probability that a 24-bit uniform number adds at either end.

_STEPS = 64
_TAIL = [2.0**-power for power in range(40, 6, -1)]
_LEVELS = [*_TAIL, *(step / _STEPS for step in range(1, _STEPS)), *(1 - it for it in _TAIL[::-1])]
_SHORTEST_RUN = 4
_SEED = 0x5F3759DF1D  # A script is unlikely to use it, so these draws are independent of its own.


class Tails(NamedTuple):
    """For each draw, upper bounds on the probability of one as low, and of one as high."""

    below: torch.Tensor
    above: torch.Tensor

    def widened(self, doubt: float | torch.Tensor) -> Tails:
        return Tails(self.below + doubt, self.above + doubt)


class UnlikelyDraws(NamedTuple):
    where: torch.Tensor  # A mask of the draws that are unlikely together.
    note: str


def own_generator() -> torch.Generator:
    return torch.Generator(device="cpu").manual_seed(_SEED)


def places_in_steps(like: torch.Tensor) -> torch.Tensor:
    """A random place within each discrete draw's step, which makes its tail probability uniform."""
    return torch.rand(like.shape, generator=own_generator(), dtype=torch.float64, device="cpu")


def _too_many(chances: torch.Tensor, limit: float) -> torch.Tensor | None:
    """Finds the level that too many probabilities lie under, if any, and returns those draws."""
    levels = chances.new_tensor(_LEVELS)
    counts = torch.bincount(torch.bucketize(chances, levels), minlength=len(levels) + 1)
    shares = counts.cumsum(0)[:-1].double() / len(chances)
    rest = 1 - shares
    divergence = shares * (shares / levels).log() + rest * (rest / (1 - levels)).clamp(1e-300).log()
    divergence = divergence.masked_fill(shares <= levels, 0)
    if float(divergence.max()) * len(chances) <= limit:
        return None
    return chances <= levels[divergence.argmax()]


def _unlikely_run(chances: torch.Tensor, limit: float) -> torch.Tensor | None:
    """Applies Fisher's test to each draw, to runs of lengths that grow fourfold, and to all."""
    count = len(chances)
    surprise = -chances.clamp(1e-300, 1).log()
    lengths = [_SHORTEST_RUN**power for power in range(32) if _SHORTEST_RUN**power < count]
    for length in [*lengths, count]:
        first = count % length
        means = surprise[first:].reshape(-1, length).mean(1)
        worst = float(means.max())
        if worst > 1 and length * (worst - 1 - math.log(worst)) > limit:
            start = first + int(means.argmax()) * length
            where = torch.zeros_like(chances, dtype=torch.bool)
            where[start : start + length] = True
            return where
    return None


def unlikely(chances: Tails) -> UnlikelyDraws | None:
    """Probabilities that are NaN are ignored."""
    count = chances.below.numel()
    if count == 0:
        return None
    central = 2 * torch.max(chances.below, chances.above) - 1
    sides = {"low": chances.below, "high": chances.above, "near the median": central}
    limit = math.log(len(sides) * (2 * count + len(_LEVELS)) / FALSE_ALARMS)
    for test in (_unlikely_run, _too_many):
        for name, side in sides.items():
            where = test(side.masked_fill(torch.isnan(side), 1).reshape(-1), limit)
            if where is not None:
                note = f"{int(where.sum())} of {count} draws lie too {name} to be chance"
                return UnlikelyDraws(where.reshape(side.shape), note)
    return None
