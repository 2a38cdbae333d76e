"""Maximum pooling. An index is right if it points to a largest value within the window."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import torch

from firstdiff.referee.core.case import Case, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.ties import comparable, counting, exactly, points_to
from firstdiff.tensors.dtypes import working_dtype


class _Windows(NamedTuple):
    """The windows along one axis. `first` and `last` have a row for each plane, or one for all.

    Both lie in the operand. A window that is wholly in the padding has `first` after `last`.
    """

    first: torch.Tensor
    last: torch.Tensor
    step: int = 1


def _for_axis(numbers: Sequence[int], axis: int) -> int:
    return numbers[axis if len(numbers) > 1 else 0]


def _sizes(case: Case) -> list[tuple[int, int]]:
    """The lengths of the operand and of the result, along each pooled axis."""
    operand, values = case.given["self"], case.results[0]
    axes = 3 if "3d" in case.operator else 2
    return list(zip(operand.shape[-axes:], values.shape[-axes:]))


@judges("max_pool2d_with_indices", "max_pool3d_with_indices")
def _plain(case: Case) -> Ruling:
    given, windows = case.given, []
    for axis, (length, count) in enumerate(_sizes(case)):
        size, step = _for_axis(given["kernel_size"], axis), _for_axis(given["dilation"], axis)
        stride = _for_axis(given["stride"] or given["kernel_size"], axis)
        start = counting(count)[None] * stride - _for_axis(given["padding"], axis)
        first = torch.where(start < 0, start % step, start)
        windows.append(_Windows(first, (start + (size - 1) * step).clamp(max=length - 1), step))
    return _pooled(case, windows)


@judges("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive(case: Case) -> Ruling:
    windows = []
    for length, count in _sizes(case):
        first = [place * length // count for place in range(count)]
        last = [((place + 1) * length - 1) // count for place in range(count)]
        ends = torch.tensor([[first], [last]], dtype=torch.int64, device="cpu")
        windows.append(_Windows(ends[0], ends[1]))
    return _pooled(case, windows)


@judges("fractional_max_pool2d", "fractional_max_pool3d")
def _fractional(case: Case) -> Ruling:
    """The windows depend on rounding, which a GPU does in float32 or wider."""
    sizes, samples = _sizes(case), case.given["random_samples"]
    if case.on_gpu:
        samples = samples.to(working_dtype(samples.dtype))
    planes = case.given["self"].shape[: -len(sizes)].numel()
    samples = samples.reshape(-1, len(sizes))[:planes]
    if len(sizes) == 2:
        samples = samples.flip(1)  # The sample for the width comes first.
    windows = []
    for axis, (length, count) in enumerate(sizes):
        size, sample = _for_axis(case.given["kernel_size"], axis), samples[:, axis, None]
        ratio = sample.new_tensor([length - size]) / sample.new_tensor([max(count - 1, 1)])
        first = ((counting(count).to(sample.dtype) + sample) * ratio).long()
        first -= (sample * ratio).long()
        first[:, -1:] = length - size
        if ((first < 0) | (first > length - size)).any():
            raise UndecidedError("its samples put a window outside its operand")
        windows.append(_Windows(first, first + size - 1))
    return _pooled(case, windows)


def _along(rows: torch.Tensor, axis: int, rank: int) -> torch.Tensor:
    """Reshapes the windows' `first` or `last` to broadcast over the planes."""
    return rows.reshape([len(rows), *(-1 if it == axis else 1 for it in range(1, rank))])


def _largest(planes: torch.Tensor, windows: list[_Windows]) -> torch.Tensor:
    """The index of a largest element in each window, found one axis at a time."""
    rank, values = planes.dim(), planes
    indices = counting(planes.shape[1:].numel()).reshape(planes.shape[1:]).expand(planes.shape)
    for axis, (first, last, step) in enumerate(windows, 1):
        start = _along(first.clamp(0, planes.shape[axis] - 1), axis, rank)
        end = _along(last, axis, rank)
        shape = [*values.shape[:axis], first.shape[1], *values.shape[axis + 1 :]]
        best = start.expand(shape)
        largest = values.gather(axis, best)
        for offset in range(step, int((last - first).max()) + 1, step):
            place = torch.where(start + offset <= end, start + offset, start).expand(shape)
            other = values.gather(axis, place)
            wins = (other > largest) | (other != other)
            best, largest = torch.where(wins, place, best), torch.where(wins, other, largest)
        values, indices = largest, indices.gather(axis, best)
    return indices


def _pooled(case: Case, windows: list[_Windows]) -> Ruling:
    operand, (values, indices) = case.given["self"], case.results
    if values.numel() == 0:
        return {}
    planes = comparable(operand).reshape(-1, *operand.shape[-len(windows) :])
    right = _largest(planes, windows)
    found = indices.reshape(right.shape).long()
    inside = torch.ones_like(found, dtype=torch.bool)
    empty = torch.zeros_like(inside)
    for axis, (first, last, step) in enumerate(windows, 1):
        first, last = (_along(end, axis, planes.dim()) for end in (first, last))
        beyond = planes.shape[axis + 1 :].numel()
        place = (found.double() / beyond).floor().long() % planes.shape[axis]
        inside &= (place >= first) & (place <= last) & ((place - first) % step == 0)
        empty |= first > last
    lines, right, found, empty = (it.flatten(1) for it in (planes, right, found, empty))
    largest = lines.gather(1, right)
    ties = empty | (inside.flatten(1) & points_to(lines, found, largest))
    lowest = -math.inf if operand.is_floating_point() else torch.iinfo(operand.dtype).min
    return {
        0: exactly(largest.masked_fill(empty, lowest), values),
        1: exactly(torch.where(ties, found, right), indices, "any largest of the window is right"),
    }
