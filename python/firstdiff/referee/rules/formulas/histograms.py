"""Histograms. A value within rounding of an edge may fall on either side, but only on one."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple, Sequence

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of
from firstdiff.tensors.pieces import count_of

_MOST_CHOICES = 4096  # The most bins that one value may fall in.


class _Axis(NamedTuple):
    """The bins that each value may fall in. -1 is below the range, and `length` is above it."""

    length: int
    lowest: torch.Tensor
    exact: torch.Tensor
    highest: torch.Tensor


class _Range(NamedTuple):
    low: float
    high: float

    def edges(self, count: int, dtype: torch.dtype) -> Expected:
        share = torch.arange(count + 1, dtype=torch.float64, device="cpu") / count
        slack = 6 * roundoff_of(dtype) * max(abs(self.low), abs(self.high)) + least_subnormal(dtype)
        return Expected(self.low * (1 - share) + self.high * share, slack)


def _range_of(x: torch.Tensor, asked: Sequence[float] | None, margin: float) -> _Range:
    if asked is None:
        asked = (float(x.min()), float(x.max())) if x.numel() else (0, 1 if margin < 1 else 0)
    low, high = map(float, asked)
    return _Range(low - margin, high + margin) if low == high else _Range(low, high)


def _even_axis(values: torch.Tensor, limits: _Range, count: int, by_edges: bool) -> _Axis:
    """A kernel compares a value with the rounded edges, or scales it to the number of a bin."""
    x, (low, high) = wide(values), limits
    unit = roundoff_of(values.dtype if values.is_floating_point() else torch.float64)
    rounded = [
        float(wide(it).to(values.dtype)) if values.is_floating_point() else it for it in limits
    ]
    width = high / 2 - low / 2
    place = (x / 2 - low / 2) / width * count
    if width * count < 2**52:  # In this order, whole numbers give exact places.
        place = (x - low) * count / (high - low)
    moved = abs(rounded[0] - low) + abs(rounded[1] - high)
    moved += 6 * unit * max(abs(low), abs(high)) if by_edges else 0
    error = 6 * unit * place.abs() + (moved / width * count if width > 0 else count)
    if not by_edges and low % 1 == high % 1 == 0 and 4 * width * count * unit <= 1:
        error = error.masked_fill(x == x.round(), 0)

    def bins(at: torch.Tensor, start: float, end: float) -> torch.Tensor:
        found = at.masked_fill(torch.isnan(at), 0).clamp(0, count - 1).long()
        return found.masked_fill(x > end, count).masked_fill(~(x >= start), -1)

    return _Axis(
        count,
        bins(place - error, max(low, rounded[0]), max(high, rounded[1])),
        bins(place, *rounded),
        bins(place + error, min(low, rounded[0]), min(high, rounded[1])),
    )


def _axis_by_edges(values: torch.Tensor, edges: torch.Tensor) -> _Axis:
    x, edges, count = wide(values).contiguous(), wide(edges), len(edges) - 1
    bins = torch.bucketize(x, edges, right=True) - 1
    bins = bins.masked_fill(x == edges[-1], count - 1).masked_fill(torch.isnan(x), -1)
    return _Axis(count, bins, bins, bins)


def _sums(axes: list[_Axis], bins: list[torch.Tensor], weights: torch.Tensor) -> torch.Tensor:
    size = count_of([axis.length for axis in axes])
    cell, is_outside = torch.zeros_like(bins[0]), torch.zeros_like(bins[0], dtype=torch.bool)
    for axis, along in zip(axes, bins):
        cell = cell * axis.length + along
        is_outside |= (along < 0) | (along >= axis.length)
    cell = cell.masked_fill(is_outside, size)
    return weights.new_zeros(size + 1).index_add_(0, cell, weights)[:-1]


def _open_sums(axes: list[_Axis], is_open: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """For each bin, the weights of the values that may or may not fall in it."""
    ends = [(axis.lowest[is_open], axis.highest[is_open]) for axis in axes]
    choices = [int((high - low).max()) + 1 if len(low) else 1 for low, high in ends]
    if count_of(choices) > _MOST_CHOICES:
        raise UndecidedError("its bins are narrower than the rounding of their edges")
    total, weights = wide(0), weights[is_open]
    for steps in itertools.product(*map(range, choices)):
        bins = [
            (low + step).masked_fill(low + step > high, -1)
            for (low, high), step in zip(ends, steps)
        ]
        total = total + _sums(axes, bins, weights)
    return total


class _Bins(NamedTuple):
    """What each bin may hold."""

    exact: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor
    size: torch.Tensor  # The sum of its terms' magnitudes.
    slack: torch.Tensor  # For the rounding of its sum.
    unplaced: float  # The size of the terms that may or may not be in the range at all.


def _filled(axes: list[_Axis], weights: torch.Tensor | None, unit: float) -> _Bins:
    bins = [axis.exact for axis in axes]
    ones = torch.ones_like(bins[0], dtype=torch.float64)
    terms = ones if weights is None else wide(weights).reshape(-1)
    is_open = torch.stack([it.lowest != it.highest for it in axes]).any(0)

    def total(sure: torch.Tensor, open_: torch.Tensor) -> torch.Tensor:
        return _sums(axes, bins, sure.masked_fill(is_open, 0)) + _open_sums(axes, is_open, open_)

    count = total(ones, ones)
    if weights is None:  # A count is exact until adding one no longer changes it.
        size, slack = count, (count - 1 / unit + 8 * unit * count) * (count * unit > 1)
    else:  # Equal terms round the same way at every step, in the float64 sum here too.
        size = total(terms.abs(), terms.abs())
        slack = count * (unit + roundoff_of(torch.float64)) * size
    may_leave = torch.stack([(it.lowest < 0) | (it.highest >= it.length) for it in axes]).any(0)
    low, high = total(terms, terms.clamp(max=0)), total(terms, terms.clamp(min=0))
    unplaced = float(terms[is_open & may_leave].abs().sum())
    return _Bins(_sums(axes, bins, terms), low, high, size, slack, unplaced)


def _nearest(bins: _Bins, found: torch.Tensor) -> Expected:
    slack = finite(bins.slack)
    nearest = torch.min(torch.max(found, bins.low), bins.high)
    nearest = torch.where(torch.isnan(nearest), bins.exact, nearest)
    if float((nearest - bins.exact).sum().abs()) > bins.unplaced + float(slack.sum()):
        return Expected(bins.exact, slack, "the bins do not add up to the values in their range")
    return Expected(nearest, slack)


def _density(bins: _Bins, found: torch.Tensor, edges: list[Expected], unit: float) -> Expected:
    """Each bin is divided by its volume and by the sum of all, which have errors of their own."""
    total = bins.exact.sum()
    roundings = 4 * len(edges) + math.log2(len(found) + 1)
    error = (unit * roundings * bins.size.sum() + bins.slack.sum()) / total.abs()
    scale = total
    for along in edges:
        widths = along.value[1:] - along.value[:-1]
        scale = scale.unsqueeze(-1) * widths
        error = error + 2 * along.slack / widths.min().clamp(min=least_subnormal(torch.float64))
    scale = scale.reshape(-1)
    counts = _nearest(bins._replace(slack=bins.slack + error * bins.size), found * scale)
    slack = counts.slack / scale.abs()
    return Expected(counts.value / scale, slack.masked_fill(scale == 0, 0), counts.note)


def _histogram(case: Case, axes: list[_Axis], edges: list[Expected]) -> Expected:
    result, weights = case.results[0], case.given.get("weight", case.given.get("weights"))
    unit = roundoff_of(result.dtype if result.is_floating_point() else torch.float64)
    bins, found = _filled(axes, weights, unit), wide(result).reshape(-1)
    expected = (
        _density(bins, found, edges, unit) if case.given.get("density") else _nearest(bins, found)
    )
    if result.is_floating_point():
        return expected
    return Expected(expected.value.long().to(result.dtype), 0.0, expected.note)


def _columns(case: Case) -> list[torch.Tensor]:
    x = case.given["self"]
    if case.operator == "histogram":
        return [x.reshape(-1)]
    return list(x.reshape(-1, x.shape[-1]).unbind(1))


def _bins(case: Case) -> list[Any]:
    bins = case.given["bins"]
    return bins if isinstance(bins, list) else [bins]


def _ranges(case: Case) -> list[_Range]:
    asked = case.given.get("range")
    return [
        _range_of(column, asked and asked[2 * number : 2 * number + 2], 0.5)
        for number, column in enumerate(_columns(case))
    ]


@judges("_histogramdd_bin_edges")
def _edges(case: Case) -> Ruling:
    dtype, pairs = case.given["self"].dtype, zip(_ranges(case), _bins(case))
    return {number: limits.edges(int(count), dtype) for number, (limits, count) in enumerate(pairs)}


@judges("histogram", "_histogramdd_from_bin_cts", "_histogramdd_from_bin_tensors")
def _in_bins(case: Case) -> Ruling:
    columns, bins = _columns(case), _bins(case)
    if torch.is_tensor(bins[0]):
        edges = [Expected(wide(it)) for it in bins]
        if not all(bool((it.value[1:] >= it.value[:-1]).all()) for it in edges):
            return {}  # Only PyTorch's own search says what edges out of order mean.
        axes = [_axis_by_edges(column, it.value) for column, it in zip(columns, edges)]
    else:
        edges = list(_edges(case).values())
        axes = [
            _even_axis(column, limits, int(count), True)
            for column, limits, count in zip(columns, _ranges(case), bins)
        ]
    return {
        0: _histogram(case, axes, edges),
        **({1: edges[0]} if case.operator == "histogram" else {}),
    }


@judges("histc")
def _histc(case: Case) -> Ruling:
    x, asked = case.given["self"].reshape(-1), (case.given["min"], case.given["max"])
    if not x.is_floating_point():
        asked = (int(asked[0]), int(asked[1]))
    limits = _range_of(x, None if asked[0] == asked[1] and x.numel() else asked, 1)
    return {0: _histogram(case, [_even_axis(x, limits, case.given["bins"], False)], [])}


@judges("bincount")
def _bincount(case: Case) -> Ruling:
    bins, result = case.given["self"].long(), case.results[0]
    count = max(int(bins.max()) + 1 if bins.numel() else 0, case.given["minlength"])
    if result.numel() != count:
        return {0: Expected(result + 1, 0.0, f"there should be {count} bins")}
    return {0: _histogram(case, [_Axis(count, bins, bins, bins)], [])}
