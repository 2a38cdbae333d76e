"""Draws of numbers. Each must be possible, and together they must fit their distribution."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch

from firstdiff.referee.core.case import Case, Expected, Rule, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.referee.rules.sampling import distributions
from firstdiff.referee.rules.sampling.distributions import Span, span_of, whole_span_of
from firstdiff.referee.rules.sampling.goodness_of_fit import Tails, own_generator, unlikely
from firstdiff.tensors.dtypes import roundoff_of, working_dtype
from firstdiff.tensors.pieces import pieces_of

_MOST_DEVIATIONS = 9  # Box and Muller's method reaches 8.7 from 54 random bits.
_LEAST_APPROXIMATE_RATE = 64  # From here on, cuRAND approximates Poisson's distribution.
_NEGLIGIBLE = 1e-20
_MOST_AT_ONCE = 1 << 22


def _draws(case: Case, position: int = 0) -> torch.Tensor:
    draws: torch.Tensor | None = case.results[position]
    if draws is None:
        raise UndecidedError("what it drew is missing")
    return draws


def _within(x: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    """Clamps to a range. A NaN is taken for zero."""
    return torch.min(torch.max(x.masked_fill(torch.isnan(x), 0), wide(low)), wide(high))


def _expected(
    draws: torch.Tensor, possible: torch.Tensor, chances: Tails, typical: Any
) -> Expected:
    """`possible` has the nearest value that each draw can take. Unlikely ones become `typical`."""
    x = wide(draws)
    rounded = wide(possible.to(draws.dtype))
    is_possible = (rounded == x) | (torch.isnan(x) & torch.isnan(possible))
    value = torch.where(is_possible, x, possible)
    note = "" if bool(is_possible.all()) else "the sampler cannot draw this"
    finding = None if note else unlikely(chances)
    if finding is not None:
        value, note = torch.where(finding.where, wide(typical), x), finding.note
        if not bool((wide(value.to(draws.dtype)) != x)[finding.where].any()):
            value = torch.where(finding.where, (x == 0).double(), x)
    return Expected(value if draws.dtype.is_floating_point else value.to(draws.dtype), 0.0, note)


def _is_complex(case: Case) -> bool:
    given = case.given
    if given.get("dtype") is not None:
        return bool(given["dtype"].is_complex)
    if "size" in given:
        return _draws(case).dim() > len(given["size"])
    return any(torch.is_tensor(it) and it.is_complex() for it in given.values())


def _in_pieces(rule: Rule) -> Rule:
    """Applies a rule piece by piece, to save memory. The draws' parameters must broadcast."""

    def judge(case: Case) -> Ruling:
        draws = _draws(case)
        if draws.numel() <= _MOST_AT_ONCE or _is_complex(case):
            return rule(case)
        value = torch.empty_like(draws, dtype=torch.float64 if draws.is_floating_point() else None)
        tensors = {k: it for k, it in case.given.items() if torch.is_tensor(it) and it.dim()}
        note = ""
        for box in pieces_of(draws.shape):
            piece = copy.copy(case)
            parts = {name: box.of(it.expand(draws.shape)) for name, it in tensors.items()}
            piece.given, piece.results = {**case.given, **parts}, [box.of(draws)]
            expected = rule(piece)[0]
            box.of(value).copy_(expected.value)
            note = note or expected.note
        return {0: Expected(value, 0.0, note)}

    return judge


def _normal_unit(case: Case) -> float:
    """CUDA's fast sine has an absolute error, which is at most eight of these units."""
    return max(roundoff_of(_draws(case).dtype), 2.0**-22)


@judges("normal", "normal_", "normal_functional", "randn", "randn_like")
@_in_pieces
def _normal(case: Case) -> Ruling:
    draws, unit = _draws(case), _normal_unit(case)
    mean, spread = case.given.get("mean", 0.0), wide(case.given.get("std", 1.0))
    if _is_complex(case):
        is_pair = torch.is_tensor(mean) and mean.is_complex()
        mean = torch.view_as_real(mean) if is_pair else mean
        spread = spread.unsqueeze(-1) / math.sqrt(2)
    mean, x = wide(mean), wide(draws)
    reach = _MOST_DEVIATIONS * spread + 2 * unit * mean.abs() * (spread > 0)
    possible = torch.where(torch.isfinite(mean), _within(x, mean - reach, mean + reach), mean)
    possible = torch.where(torch.isinf(spread) & ~torch.isfinite(x), x, possible)
    chances = distributions.normal(span_of(draws), mean, spread, unit)
    return {0: _expected(draws, possible, chances, mean)}


@judges("log_normal", "log_normal_")
@_in_pieces
def _log_normal(case: Case) -> Ruling:
    draws, mean, spread = _draws(case), wide(case.given["mean"]), wide(case.given["std"])
    unit = 4 * roundoff_of(torch.float32)
    reach = _MOST_DEVIATIONS * spread + 2 * unit * (1 + mean.abs())
    possible = _within(wide(draws), (mean - reach).exp(), (mean + reach).exp())
    span = Span(*(it.clamp(min=0).log() for it in span_of(draws))).widened(unit)
    return {
        0: _expected(draws, possible, distributions.normal(span, mean, spread, unit), mean.exp())
    }


@judges("uniform", "uniform_", "rand", "rand_like")
@_in_pieces
def _uniform(case: Case) -> Ruling:
    draws, low, high = _draws(case), case.given.get("from", 0.0), case.given.get("to", 1.0)
    unit = roundoff_of(draws.dtype)
    margin = 0 if (low, high) == (0, 1) else 4 * unit * max(abs(low), abs(high))
    possible = _within(wide(draws), low - margin, high + margin)
    chances = distributions.uniform(span_of(draws), low, high, unit)
    return {0: _expected(draws, possible, chances, low / 2 + high / 2)}


@judges("randint", "randint_like", "random", "random_")
@_in_pieces
def _integers(case: Case) -> Ruling:
    draws, given = _draws(case), case.given
    low, end = given.get("low", given.get("from", 0)), given.get("high", given.get("to"))
    if end is None:
        raise UndecidedError("its range is that of its dtype")
    end = int(end)
    possible = _within(wide(draws).round(), low, end - 1)
    chances = distributions.integers(whole_span_of(draws), low, end)
    return {0: _expected(draws, possible, chances, (low + end) // 2)}


@judges("randperm")
def _permutation(case: Case) -> Ruling:
    """Expects a missing number in place of each one that is out of range or repeated."""
    draws = _draws(case)
    value, unused = draws.tolist(), set(range(draws.numel()))
    spare = []
    for place, number in enumerate(value):
        if number not in unused:
            spare.append(place)
        unused.discard(number)
    for place, number in zip(spare, sorted(unused)):
        value[place] = number
    return {0: Expected(torch.tensor(value, dtype=draws.dtype, device="cpu"))}


@judges("exponential", "exponential_")
@_in_pieces
def _exponential(case: Case) -> Ruling:
    draws, rate = _draws(case), case.given["lambd"]
    possible = _within(wide(draws), 0, -math.log(_NEGLIGIBLE) / rate)
    chances = distributions.exponential(span_of(draws), rate)
    return {0: _expected(draws, possible, chances, math.log(2) / rate)}


@judges("cauchy", "cauchy_")
@_in_pieces
def _cauchy(case: Case) -> Ruling:
    draws, median, scale = _draws(case), case.given["median"], case.given["sigma"]
    possible = _within(wide(draws), median - scale / _NEGLIGIBLE, median + scale / _NEGLIGIBLE)
    return {
        0: _expected(draws, possible, distributions.cauchy(span_of(draws), median, scale), median)
    }


@judges("geometric", "geometric_")
@_in_pieces
def _geometric(case: Case) -> Ruling:
    draws, p = _draws(case), case.given["p"]
    most = math.ceil(math.log(_NEGLIGIBLE) / math.log1p(-p))
    if not draws.dtype.is_floating_point and most > torch.iinfo(draws.dtype).max:
        raise UndecidedError("its draws may overflow their dtype")
    # cuRAND's uniform numbers include 1, which gives a draw of 0.
    possible = _within(wide(draws).round(), 0 if case.on_gpu else 1, most)
    chances = distributions.geometric(whole_span_of(draws), p)
    return {0: _expected(draws, possible, chances, math.ceil(-math.log(2) / math.log1p(-p)))}


def _expected_bits(draws: torch.Tensor, p: torch.Tensor) -> Expected:
    possible = _within(wide(draws).round(), (p >= 1).double(), (p > 0).double())
    return _expected(draws, possible, distributions.bernoulli(draws, p), 1 - possible)


@judges("bernoulli", "bernoulli_")
@_in_pieces
def _bernoulli(case: Case) -> Ruling:
    return {0: _expected_bits(_draws(case), wide(case.given["p" if "p" in case.given else "self"]))}


@judges("poisson")
@_in_pieces
def _poisson(case: Case) -> Ruling:
    draws, rate = _draws(case), wide(case.given["self"])
    reach = (50 + 10 * rate.sqrt()) * (rate > 0)
    possible = _within(
        wide(draws).round(), (rate - reach).floor().clamp(min=0), (rate + reach).ceil()
    )
    possible = torch.where(torch.isfinite(rate), possible, wide(draws))
    span = whole_span_of(draws)
    if case.on_gpu:
        span = span.widened((rate >= _LEAST_APPROXIMATE_RATE).double())
    return {0: _expected(draws, possible, distributions.poisson(span, rate), rate.round())}


@judges("binomial")
@_in_pieces
def _binomial(case: Case) -> Ruling:
    draws = _draws(case)
    x, count, p = torch.broadcast_tensors(
        *map(wide, (draws, case.given["count"], case.given["prob"]))
    )
    count, p = count.clamp(min=0), p.clamp(0, 1)
    if bool((count != count.round()).any()):
        raise UndecidedError("its counts are not whole numbers")
    possible = _within(x.round(), count * (p == 1), count * (p > 0))
    possible = torch.where(torch.isnan(p), x, possible)
    chances = distributions.binomial(whole_span_of(draws), count, p, roundoff_of(draws.dtype))
    return {0: _expected(draws, possible, chances, (count * p).round())}


def _span_above_floor(draws: torch.Tensor) -> Span:
    """These samplers raise a smaller draw to the least normal number."""
    span = span_of(draws)
    return Span(span.low.masked_fill(wide(draws) <= torch.finfo(draws.dtype).tiny, 0), span.high)


@judges("_standard_gamma")
@_in_pieces
def _gamma(case: Case) -> Ruling:
    draws, shape = _draws(case), wide(case.given["self"])
    possible = _within(wide(draws), 0, shape + 10 * shape.sqrt() + 50)
    possible = torch.where(torch.isfinite(shape) & (shape >= 0), possible, wide(draws))
    unit = roundoff_of(working_dtype(draws.dtype))
    chances = distributions.gamma(_span_above_floor(draws), shape, unit)
    return {0: _expected(draws, possible, chances, shape)}


@judges("_sample_dirichlet")
def _dirichlet(case: Case) -> Ruling:
    """The shares times an independent gamma draw for the whole row are independent gamma draws."""
    draws, shape = _draws(case), wide(case.given["self"])
    x, total, unit = wide(draws), shape.sum(-1, keepdim=True), roundoff_of(draws.dtype)
    is_valid = torch.isfinite(total) & ((shape <= 0).sum(-1, keepdim=True) == 0)
    length = draws.shape[-1] if draws.dim() else 1
    working = roundoff_of(working_dtype(draws.dtype))
    error = 4 * unit + length * (working + torch.finfo(draws.dtype).tiny)
    shares = _within(x, 0, 1)
    sums = shares.sum(-1, keepdim=True)
    rescaled = torch.where(sums > 0, shares / sums, shape / total)
    possible = torch.where(is_valid, torch.where((sums - 1).abs() > error, rescaled, shares), x)
    size = torch._standard_gamma(total.masked_fill(~is_valid, 1), own_generator())
    low, high = _span_above_floor(draws)
    error = 2 * unit + math.sqrt(length) * working
    span = Span(low * size * (1 - error), high * size * (1 + error))
    # The kernel's own gamma draws may have been raised to the least normal number.
    floor = wide(torch.finfo(draws.dtype if case.on_gpu else torch.float64).tiny)
    raised = torch.igamma(shape, floor).sum(-1, keepdim=True).masked_fill(~is_valid, 1)
    chances = distributions.gamma(span, shape, working).widened(raised)
    return {0: _expected(draws, possible, chances, shape / total)}


def _dropped(case: Case, x: torch.Tensor, kept: float) -> Ruling:
    result, mask = _draws(case), _draws(case, 1)
    factor = wide(mask != 0) * (1 / kept if kept > 0 else 0)
    value = x * factor
    if not x.is_complex():  # Some kernels multiply an infinity by the mask, and some select.
        value = value.masked_fill((factor == 0) & (result == 0), 0)
    slack = 4 * roundoff_of(working_dtype(result.dtype)) * value.abs()
    return {
        0: Expected(value, slack.masked_fill(~torch.isfinite(value), 0)),
        1: _expected_bits(mask, wide(kept)),
    }


@judges("native_dropout")
def _dropout(case: Case) -> Ruling:
    kept = 1 if case.given["train"] is False else 1 - case.given["p"]
    return _dropped(case, case.wide["input"], kept)


@judges("_fused_dropout")
def _fused_dropout(case: Case) -> Ruling:
    return _dropped(case, case.wide["self"], case.given["p"])


@judges("rrelu_with_noise", "rrelu_with_noise_", "rrelu_with_noise_functional")
def _random_leaky_relu(case: Case) -> Ruling:
    x, low, high = case.wide["self"], float(case.given["lower"]), float(case.given["upper"])
    dtype = _draws(case).dtype
    unit, middle = roundoff_of(dtype), (low + high) / 2
    ruling = {}
    if not case.given["training"]:
        slopes = wide(middle)
        if len(case.results) > 1:
            ruling[1] = Expected(case.wide["noise"], 0.0)
    else:
        if len(case.results) < 2:
            raise UndecidedError("this PyTorch does not declare that it writes the slopes")
        noise = _draws(case, 1)
        slopes = wide(noise)
        is_drawn = (x < 0) | (~(x > 0) & (slopes != 1))
        margin = 2 * unit * max(abs(low), abs(high))
        possible = _within(slopes, low - margin, high + margin).masked_fill(~is_drawn, 1)
        chances = distributions.uniform(span_of(noise[is_drawn]), low, high, unit)
        drawn = _expected(noise[is_drawn], possible[is_drawn], chances, middle)
        ruling[1] = Expected(possible.masked_scatter(is_drawn, drawn.value), 0.0, drawn.note)
    value = torch.where(x > 0, x, x * slopes)
    slack = (unit + 2 * roundoff_of(working_dtype(dtype))) * value.abs()
    return {**ruling, 0: Expected(value, slack.masked_fill((x > 0) | ~torch.isfinite(value), 0))}
