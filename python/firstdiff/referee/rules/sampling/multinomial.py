"""Draws of classes. Each must be possible, and together they must fit their probabilities."""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.rules.sampling.goodness_of_fit import (
    UNIFORM_STEP,
    Tails,
    places_in_steps,
    unlikely,
)
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype

_MOST_DEPENDENT_DRAWS = 256  # Without replacement, only this many draws of a row are tested.
_LARGEST_EXPONENTIAL = 64  # The kernel picks the largest ratio of weight to exponential draw.


def _possible(
    weights: torch.Tensor, draws: torch.Tensor, replaces: bool, faint: float
) -> torch.Tensor:
    """Replaces the first impossible draw of each row with a class that could have been drawn.

    Without replacement, classes of zero weight follow once the others are used up. A weight up to
    `faint` may underflow and tie with them.
    """
    inside = draws.clamp(0, weights.shape[1] - 1)
    drawn = weights.gather(1, inside)
    is_wrong = drawn == 0
    if not replaces:
        is_clear = (drawn > faint).long()
        is_wrong &= is_clear.cumsum(1) < (weights > faint).sum(1, keepdim=True)
        order = (inside * draws.shape[1] + torch.arange(draws.shape[1], device="cpu")).argsort(1)
        classes = inside.gather(1, order)
        repeats = torch.zeros_like(is_wrong)
        repeats.scatter_(1, order[:, 1:], classes[:, 1:] == classes[:, :-1])
        is_wrong |= repeats
    is_wrong |= inside != draws
    value = draws.clone()
    for row in is_wrong.any(1).nonzero()[:, 0].tolist():
        first = int(is_wrong[row].nonzero()[0])
        free = weights[row] if replaces else weights[row].index_fill(0, inside[row, :first], -1)
        value[row, first] = free.argmax()
    return value


def _chances(weights: torch.Tensor, draws: torch.Tensor, replaces: bool) -> Tails:
    """Takes the classes in the given order. It never subtracts, so small tails stay accurate."""
    drawn, place = weights.gather(1, draws), places_in_steps(draws)
    rest = weights if replaces else weights.scatter(1, draws, 0)
    padded = torch.nn.functional.pad(rest, [1, 1])
    below = padded.cumsum(1).gather(1, draws) + drawn * place
    above = padded.flip(1).cumsum(1).flip(1).gather(1, draws + 2) + drawn * (1 - place)
    for later in range(1, 0 if replaces else draws.shape[1]):
        is_lower = draws[:, later, None] < draws[:, :later]
        below[:, :later] += drawn[:, later, None] * is_lower
        above[:, :later] += drawn[:, later, None] * ~is_lower
    return Tails(below / (below + above), above / (below + above))


@judges("multinomial")
def _multinomial(case: Case) -> Ruling:
    result, dtype = case.results[0], case.given["self"].dtype
    if result is None or result.numel() == 0:
        return {} if result is None else {0: Expected(result, 0.0)}
    draws = result.reshape(-1, result.shape[-1])
    weights = case.wide["self"].reshape(len(draws), -1)
    replaces, classes = case.given["replacement"], weights.shape[1]
    faint = _LARGEST_EXPONENTIAL * least_subnormal(dtype)
    value = _possible(weights, draws, replaces, faint)
    if not torch.equal(value, draws):
        return {0: Expected(value.reshape(result.shape), 0.0, "this class cannot be drawn here")}

    tested = draws if replaces else draws[:, :_MOST_DEPENDENT_DRAWS]
    unit, working = roundoff_of(dtype), roundoff_of(working_dtype(dtype))
    if replaces and draws.shape[1] > 1:
        # A search in the rounded running sums, where each class may gain or lose a rounding.
        summed = unit if case.on_gpu else working
        doubts = [
            UNIFORM_STEP + 8 * summed + classes * working,
            UNIFORM_STEP + 2 * classes * summed,
        ]
    else:
        doubts = [classes * least_subnormal(dtype)] * 2  # An exponential draw that underflows wins.
    says_nothing = weights.gather(1, tested) <= faint
    by_weight, order = (weights / weights.max(1, keepdim=True)[0]).sort(1)
    ranks = order.argsort(1)
    orders = [(by_weight.gather(1, ranks), tested), (by_weight, ranks.gather(1, tested))]
    for (ordered, places), doubt in zip(orders, doubts):
        sides = _chances(ordered, places, replaces).widened(doubt)
        finding = unlikely(
            Tails(*(it.masked_fill(says_nothing, 1) * (1 + 8 * unit) for it in sides))
        )
        if finding is not None:
            likeliest, second = order[:, -1:], order[:, -min(2, classes)].unsqueeze(1)
            other = torch.where(tested == likeliest, second, likeliest)
            value[:, : tested.shape[1]] = torch.where(finding.where, other, tested)
            note = (
                f"{int(finding.where.sum())} of {tested.numel()} draws do not fit the probabilities"
            )
            return {0: Expected(value.reshape(result.shape), 0.0, note)}
    return {0: Expected(result, 0.0)}
