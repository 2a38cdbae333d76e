"""The tail probabilities of draws from each distribution, allowing for their rounding."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

import torch

from firstdiff.referee.rules.common.running_error import wide
from firstdiff.referee.rules.sampling.goodness_of_fit import UNIFORM_STEP, Tails, places_in_steps
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype

_LARGEST_SUMMED_MEAN = 100  # Up to this mean, a binomial's terms are added up exactly.
_MOST_TERMS = 300

Cumulative = Callable[[torch.Tensor], torch.Tensor]


class Span(NamedTuple):
    """What a draw may have been before it was rounded."""

    low: torch.Tensor
    high: torch.Tensor

    def widened(self, error: float | torch.Tensor) -> Span:
        return Span(self.low - error, self.high + error)


def span_of(draws: torch.Tensor) -> Span:
    x = wide(draws)
    if not draws.dtype.is_floating_point:
        return Span(x, x)
    largest = torch.finfo(draws.dtype).max
    bounded = x.clamp(-largest, largest)
    unit = roundoff_of(draws.dtype) + 4 * roundoff_of(working_dtype(draws.dtype))
    error = unit * bounded.abs() + least_subnormal(draws.dtype)
    return Span(torch.min(x, bounded - error), torch.max(x, bounded + error))


def whole_span_of(draws: torch.Tensor) -> Span:
    x = wide(draws)
    if not draws.dtype.is_floating_point:
        return Span(x, x)
    span, is_exact = span_of(draws), x.abs() < 1 / roundoff_of(draws.dtype)
    return Span(*(torch.where(is_exact, x, it) for it in (span.low.floor(), span.high.ceil())))


def _normal_below(z: torch.Tensor) -> torch.Tensor:
    return torch.erfc(-z / math.sqrt(2)) / 2


def normal(span: Span, mean: torch.Tensor, spread: torch.Tensor, unit: float) -> Tails:
    """Box and Muller's method rounds an angle, a radius and their product, each to `unit`."""
    low, high = ((it - mean) / spread for it in span.widened(2 * unit * mean.abs()))
    low, high = low - 8 * unit * (1 + low.abs()), high + 8 * unit * (1 + high.abs())
    return Tails(_normal_below(high), _normal_below(-low))


def uniform(span: Span, low: float, high: float, unit: float) -> Tails:
    """A draw that rounds to the upper end is moved to the lower one."""
    span = span.widened(4 * unit * max(abs(low), abs(high)))
    half = high / 2 - low / 2
    chances = Tails((span.high / 2 - low / 2) / half, (high / 2 - span.low / 2) / half)
    return chances.widened(UNIFORM_STEP)


def exponential(span: Span, rate: float) -> Tails:
    """CUDA's quick logarithm has an absolute error."""
    low, high = span.low * rate - 4 * UNIFORM_STEP, span.high * rate + 4 * UNIFORM_STEP
    return Tails(-torch.expm1(-high), torch.exp(-low))


def cauchy(span: Span, median: float, scale: float) -> Tails:
    low, high = ((it - median) / scale for it in span.widened(UNIFORM_STEP * abs(median)))
    one = torch.ones_like(low)
    chances = Tails(torch.atan2(one, -high) / math.pi, torch.atan2(one, low) / math.pi)
    return chances.widened(4 * UNIFORM_STEP)


def gamma(span: Span, shape: torch.Tensor, unit: float) -> Tails:
    """The sampler's rejection test loses digits as the shape grows."""
    below = torch.igamma(shape, span.high.clamp(min=0))
    above = torch.igammac(shape, span.low.clamp(min=0))
    return Tails(below, above).widened(UNIFORM_STEP + (unit * shape).clamp(max=0.1))


def _discrete(span: Span, most: Cumulative, least: Cumulative) -> Tails:
    """`most` and `least` bound the cumulative distribution function from above and below."""
    place = places_in_steps(span.low)
    below = torch.lerp(most(span.high - 1), most(span.high), place)
    above = 1 - torch.lerp(least(span.low - 1), least(span.low), place)
    return Tails(below, above).widened(UNIFORM_STEP)


def bernoulli(draws: torch.Tensor, p: torch.Tensor) -> Tails:
    place = places_in_steps(draws)
    below = torch.where(draws != 0, 1 - p * place, (1 - p) * (1 - place))
    return Tails(below, 1 - below).widened(UNIFORM_STEP)


def integers(span: Span, low: int, end: int) -> Tails:
    """The remainder of 32 random bits favours the lower numbers."""

    def up_to(k: torch.Tensor) -> torch.Tensor:
        return ((k + 1 - low) / (end - low)).clamp(0, 1)

    return _discrete(span, up_to, up_to).widened(min((end - low) / 2**32, 0.25))


def geometric(span: Span, p: float) -> Tails:
    def up_to(k: torch.Tensor) -> torch.Tensor:
        return -torch.expm1(k.clamp(min=0) * math.log1p(-p))

    return _discrete(span, up_to, up_to).widened(4 * UNIFORM_STEP)


def poisson(span: Span, rate: torch.Tensor) -> Tails:
    def up_to(k: torch.Tensor) -> torch.Tensor:
        return torch.igammac((k + 1).clamp(min=1), rate).masked_fill(k < 0, 0)

    return _discrete(span, up_to, up_to)


def _binomial_sum(k: torch.Tensor, count: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
    """P(X <= k), term by term. The mean must be small, and `p` at most a half."""
    term, odds = torch.exp(count * torch.log1p(-p)), p / (1 - p)
    total = torch.zeros_like(k)
    last = k.masked_fill(torch.isnan(k), 0).clamp(0, _MOST_TERMS)
    for j in range(int(last.max()) + 1 if k.numel() else 0):
        total += term * (k >= j)
        term = term * odds * (count - j) / (j + 1)
    return total


def _binomial_bound(k: torch.Tensor, count: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
    """By Zubkov and Serov (2013), this lies between P(X < k) and P(X <= k)."""
    inside = torch.min(k.clamp(min=0), count)
    excess, rest = inside - count * p, count - inside
    deviance = (inside * torch.log1p(excess / (count * p))).masked_fill(inside == 0, 0)
    deviance += (rest * torch.log1p(-excess / (count * (1 - p)))).masked_fill(rest == 0, 0)
    return _normal_below(excess.sign() * (2 * deviance).clamp(min=0).sqrt())


def binomial(span: Span, count: torch.Tensor, p: torch.Tensor, unit: float) -> Tails:
    """The kernel rounds the mean to `unit`, and its rejections lose digits with the count."""
    is_mirrored = p > 0.5
    p = torch.min(p, 1 - p)
    span = Span(
        torch.where(is_mirrored, count - span.high, span.low),
        torch.where(is_mirrored, count - span.low, span.high),
    ).widened((2 * unit * count * p).floor())
    is_small = count * p <= _LARGEST_SUMMED_MEAN

    def up_to(k: torch.Tensor, shift: int) -> torch.Tensor:
        chance = _binomial_bound(k + shift, count, p)
        chance[is_small] = _binomial_sum(k[is_small], count[is_small], p[is_small])
        return chance

    below, above = _discrete(span, lambda k: up_to(k, 1), lambda k: up_to(k, 0))
    chances = Tails(torch.where(is_mirrored, above, below), torch.where(is_mirrored, below, above))
    return chances.widened((2 * unit * count).clamp(max=0.5))
