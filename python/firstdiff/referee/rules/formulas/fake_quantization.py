"""Fake quantisation. A value within rounding of the middle between two levels may go to either."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of

_UNIT = roundoff_of(torch.float32)  # The kernels keep the scale in float32, whatever the dtype.
_SCALE_OF_EMPTY_RANGE = 0.1
_LEAST_SCALE_ON_CPU = 6.1e-5


class _Grid(NamedTuple):
    scale: torch.Tensor
    zero: torch.Tensor
    lowest: int
    highest: int

    def levels(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The least and the greatest level that each value may get, before clamping."""
        steps = (x / self.scale).clamp(-(2.0**64), 2.0**64)
        error = 4 * _UNIT * (steps.abs() + self.zero.abs())
        return (steps + self.zero - error - 0.5).ceil(), (steps + self.zero + error + 0.5).floor()

    def holds(self, level: torch.Tensor) -> torch.Tensor:
        return (level >= self.lowest) & (level <= self.highest)

    def steps(self, level: torch.Tensor) -> torch.Tensor:
        return level.clamp(self.lowest, self.highest) - self.zero


def _grid(case: Case, scale: Any, zero: Any, axis: int | None) -> _Grid:
    shape = [1] * case.given["self"].dim()
    if axis is not None:
        shape[axis] = -1
    scale, zero = (
        wide(it).reshape(-1)[: 1 if axis is None else None].reshape(shape) for it in (scale, zero)
    )
    return _Grid(scale, zero, case.given["quant_min"], case.given["quant_max"])


def _result(case: Case, position: int) -> torch.Tensor:
    return wide(case.results[position])


def _nearest(found: torch.Tensor, one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return torch.where((other - found).abs() < (one - found).abs(), other, one)


def _quantized(case: Case, grid: _Grid) -> Ruling:
    """A NaN has no level, so any result will do for it."""
    x, found = case.wide["self"], _result(case, 0)
    low, high = grid.levels(x)
    level = (found / grid.scale + grid.zero).round()
    level = torch.where(torch.isnan(level), low, torch.min(torch.max(level, low), high))
    value, is_open = grid.steps(level) * grid.scale, torch.isnan(low)
    slack = (4 * _UNIT * value.abs()).masked_fill(is_open, math.inf)
    ruling = {0: Expected(value.masked_fill(is_open, 0), slack)}
    if len(case.results) > 1:
        may_hold = (high >= grid.lowest) & (low <= grid.highest)
        must_hold = grid.holds(low) & grid.holds(high)
        ruling[1] = Expected(must_hold | ((may_hold | is_open) & (_result(case, 1) != 0)))
    return ruling


def _unchanged(case: Case) -> Ruling:
    x = case.wide["self"]
    return {0: Expected(x), 1: Expected(torch.ones_like(x, dtype=torch.bool))}


@judges(
    "fake_quantize_per_tensor_affine_cachemask",
    "fake_quantize_per_channel_affine_cachemask",
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
)
def _fixed(case: Case) -> Ruling:
    given = case.given
    if not given.get("fake_quant_enabled", True):
        return _unchanged(case)
    return _quantized(case, _grid(case, given["scale"], given["zero_point"], given.get("axis")))


def _learned_grid(case: Case) -> _Grid:
    given = case.given
    zero = case.wide["zero_point"].round().clamp(given["quant_min"], given["quant_max"])
    return _grid(case, given["scale"], zero, given.get("axis"))


@judges("_fake_quantize_learnable_per_tensor_affine", "_fake_quantize_learnable_per_channel_affine")
def _learned(case: Case) -> Ruling:
    return _quantized(case, _learned_grid(case))


def _total(
    case: Case, ends: list[torch.Tensor], errors: torch.Tensor, like: torch.Tensor
) -> Expected:
    """The sum, for each channel, of terms that may each be either of two."""
    factor, count = case.given["grad_factor"], errors.numel() / max(like.numel(), 1)
    unit = case.roundoff + _UNIT * (8 + math.sqrt(count))
    slack = (ends[1] - ends[0]).abs() / 2 + errors + unit * torch.max(ends[0].abs(), ends[1].abs())
    value, slack = (it.sum_to_size(like.shape) for it in ((ends[0] + ends[1]) / 2, slack))
    return Expected(value * factor, (slack * abs(factor)).masked_fill(~torch.isfinite(value), 0))


@judges(
    "_fake_quantize_learnable_per_tensor_affine_backward",
    "_fake_quantize_learnable_per_channel_affine_backward",
)
def _learned_gradient(case: Case) -> Ruling:
    """The gradient passes straight through the rounding (Esser and others, 2020)."""
    grid, x, gradient = _learned_grid(case), case.wide["self"], case.wide["grad"]
    levels = grid.levels(x)
    passed = [gradient * grid.holds(it) for it in levels]
    unclamped = [(x / grid.scale).masked_fill(~grid.holds(it), 0) for it in levels]
    by_scale = [gradient * (grid.steps(level) - it) for level, it in zip(levels, unclamped)]
    by_zero = [(it - gradient) * grid.scale for it in passed]
    cancelled = 4 * _UNIT * (gradient * grid.steps(levels[0])).abs()
    value = _nearest(_result(case, 0), *passed)
    return {
        0: Expected(value, (_UNIT * value.abs()).masked_fill(~torch.isfinite(value), 0)),
        1: _total(case, by_scale, cancelled, grid.scale),
        2: _total(case, by_zero, torch.zeros_like(x), grid.scale),
    }


def _running(case: Case, name: str, seen: torch.Tensor, start: float) -> Expected:
    old, dtype = case.wide[name].reshape(-1), case.given[name].dtype
    old = old if old.numel() else torch.full_like(seen, start)
    if not case.given["observer_on"]:
        return Expected(old)
    change = case.given["averaging_const"] * (seen - old)
    slack = roundoff_of(dtype) * 4 * change.abs() + 2 * _UNIT * old.abs() + least_subnormal(dtype)
    value = torch.where(torch.isinf(old), seen, old + change)
    return Expected(value, finite(slack))


def _chosen_grid(case: Case) -> Ruling:
    """The scale and zero point for the written running range, extended to include zero."""
    lowest, highest = case.given["quant_min"], case.given["quant_max"]
    low, high, zero = (_result(case, it).reshape(-1) for it in (2, 3, 5))
    low, high, levels = low.clamp(max=0), high.clamp(min=0), highest - lowest
    is_symmetric = (low < 0) & (high > 0) & bool(case.given["symmetric_quant"])
    half = levels // 2
    symmetric = torch.max(-low / (half + 1), high / half) * (2 * half + 1) / levels
    step = torch.where(is_symmetric, symmetric, (high - low) / levels)
    step = step.masked_fill(step * torch.finfo(torch.float32).max < 1, _SCALE_OF_EMPTY_RANGE)
    place = (lowest - low / step).masked_fill(is_symmetric, (lowest + highest) / 2)
    reach = 0.5 + 8 * _UNIT * (levels + abs(lowest))
    least, most = ((place - reach).ceil(), (place + reach).floor())
    nearest = torch.min(torch.max(zero, least), most).clamp(lowest, highest)
    nearest = torch.where(
        torch.isnan(nearest) | (low == high), zero.clamp(lowest, highest), nearest
    )
    if not case.on_gpu:
        step = step.clamp(min=_LEAST_SCALE_ON_CPU)
    slack = (6 * _UNIT * step).masked_fill(~torch.isfinite(step), 0)
    return {4: Expected(step, slack), 5: _like(nearest, case.given["zero_point"])}


def _like(value: torch.Tensor, given: torch.Tensor) -> Expected:
    return Expected(value if given.is_floating_point() else value.to(given.dtype))


@judges("_fused_moving_avg_obs_fq_helper", "_fused_moving_avg_obs_fq_helper_functional")
def _observed(case: Case) -> Ruling:
    """Each stage is judged from what the stage before it wrote."""
    given, x = case.given, case.wide["self"]
    axis = given["ch_axis"] if given["per_row_fake_quant"] else None
    rows = x.reshape(1, -1) if axis is None else x.transpose(0, axis).reshape(x.shape[axis], -1)
    ruling = {
        2: _running(case, "running_min", rows.min(1)[0], math.inf),
        3: _running(case, "running_max", rows.max(1)[0], -math.inf),
    }
    if given["fake_quant_on"]:
        grid = _grid(case, _result(case, 4), _result(case, 5), axis)
        return {**ruling, **_chosen_grid(case), **_quantized(case, grid)}
    for position, name in ((4, "scale"), (5, "zero_point")):
        kept, old = _result(case, position).reshape(-1).clone(), wide(given[name]).reshape(-1)
        # The first call resizes it, and leaves the rest unwritten.
        kept[: len(old)] = old[: len(kept)]
        ruling[position] = _like(kept, given[name])
    return {**ruling, **_unchanged(case)}
