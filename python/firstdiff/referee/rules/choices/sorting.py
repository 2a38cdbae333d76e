"""Sorts, extremes, medians and modes. An index is right if it points to the right value.

Sorts and running extremes are judged without their own kernels, whose faults float64 may share.
"""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.rules.common.ties import (
    comparable,
    counting,
    exactly,
    points_to,
    same,
    used_once,
)

_TIES = "any index of an equal value is right"


class _Lines:
    """The operand and the results as matrices, with a row for each line along `dim`."""

    def __init__(self, case: Case) -> None:
        given = case.given["self"]
        self._axis = case.given.get("dim") if given.dim() > 0 else None
        self._shape = list(given.shape)
        self._results = case.results
        self.operand = self._rows(given)
        self.length = self.operand.shape[1]

    def _shape_of(self, tensor: torch.Tensor) -> list[int]:
        """The tensor's shape, with the axis that a reduction may have dropped."""
        shape = list(self._shape)
        if self._axis is not None:
            shape[self._axis] = -1
        return shape if self._axis is not None else [tensor.numel()]

    def _rows(self, tensor: torch.Tensor) -> torch.Tensor:
        moved = tensor.reshape(self._shape_of(tensor)).transpose(self._axis or 0, -1)
        return comparable(moved.reshape(-1, moved.shape[-1]))

    def found(self, position: int) -> torch.Tensor:
        return self._rows(self._results[position])

    def ruling(self, *expected: torch.Tensor) -> Ruling:
        ruling = {}
        for position, rows in enumerate(expected):
            result, axis = self._results[position], self._axis or 0
            shape = self._shape_of(result)
            shape[axis], shape[-1] = shape[-1], shape[axis]
            note = "" if rows.is_floating_point() or position < len(expected) - 1 else _TIES
            ruling[position] = exactly(rows.reshape(shape).transpose(axis, -1), result, note)
        return ruling

    def nearest(self, right: torch.Tensor, allowed: torch.Tensor | None = None) -> torch.Tensor:
        """Keeps each returned index that ties with the right one, and corrects the others."""
        found = self.found(-1)
        ties = points_to(self.operand, found, self.operand.gather(1, right))
        return torch.where(ties if allowed is None else ties & allowed, found, right)

    def picking(self, right: torch.Tensor, allowed: torch.Tensor | None = None) -> Ruling:
        """The ruling for a call that returns values and their indices."""
        return self.ruling(self.operand.gather(1, right), self.nearest(right, allowed))


def _is_empty(case: Case) -> bool:
    return any(it is not None and it.numel() == 0 for it in (case.given["self"], *case.results))


@judges("max", "min", "argmax", "argmin")
def _extreme(case: Case) -> Ruling:
    only_index = case.operator.startswith("arg")
    if _is_empty(case) or not (only_index or "dim" in case.given):
        return {}
    lines = _Lines(case)
    extreme = torch.max if case.operator.endswith("max") else torch.min
    right = extreme(lines.operand, 1, keepdim=True)[1]
    return lines.ruling(lines.nearest(right)) if only_index else lines.picking(right)


@judges("cummax", "cummin", unless_empty="self")
def _running_extreme(case: Case) -> Ruling:
    lines = _Lines(case)
    beats = torch.gt if case.operator == "cummax" else torch.lt
    right, reach = counting(lines.length).repeat(len(lines.operand), 1), 1
    while reach < lines.length:  # Each pass doubles how far back an element has seen.
        values = lines.operand.gather(1, right)
        earlier, later = values[:, :-reach], values[:, reach:]
        stays = beats(earlier, later) | ((earlier != earlier) & (later == later))
        right[:, reach:] = torch.where(stays, right[:, :-reach], right[:, reach:])
        reach *= 2
    return lines.picking(right, lines.found(1) <= counting(lines.length))


@judges("kthvalue", unless_empty="self")
def _kth_value(case: Case) -> Ruling:
    lines, k = _Lines(case), case.given["k"]
    return lines.picking(lines.operand.argsort(1)[:, k - 1 : k])


@judges("median", "nanmedian")
def _median(case: Case) -> Ruling:
    if _is_empty(case) or "dim" not in case.given:
        return {}
    lines = _Lines(case)
    numbers = (lines.operand == lines.operand).sum(1, keepdim=True)
    rank = (numbers - 1).clamp(min=0) >> 1
    if case.operator == "median":
        rank = rank.masked_fill(numbers < lines.length, lines.length - 1)  # NaN is sorted last.
    return lines.picking(lines.operand.argsort(1).gather(1, rank))


@judges("mode", unless_empty="self")
def _mode(case: Case) -> Ruling:
    lines = _Lines(case)
    ordered, order = lines.operand.sort(1)
    runs = torch.zeros_like(order)
    runs[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]).cumsum(1)
    counts = torch.zeros_like(runs).scatter_add_(1, runs, torch.ones_like(runs)).gather(1, runs)
    # The kernels' sort does not order NaN, so a line with a NaN has no defined mode.
    allowed = (counts == counts.max(1, keepdim=True)[0]) | (ordered != ordered)[:, -1:]
    chosen = same(ordered, lines.found(0)).long() * 2 + (order == lines.found(1)).long()
    right = order.gather(1, (allowed.long() * (1 + chosen)).argmax(1, keepdim=True))
    values, inside = lines.operand.gather(1, right), lines.found(1).clamp(0, lines.length - 1)
    # CUDA looks for an element that equals the mode, and finds none for NaN.
    return lines.ruling(values, torch.where(values != values, inside, lines.nearest(right)))


@judges("sort", "topk")
def _sort(case: Case) -> Ruling:
    if _is_empty(case):
        return {}
    lines, given = _Lines(case), case.given
    descending = given["largest" if case.operator == "topk" else "descending"]
    found = lines.found(1)
    if case.operator == "topk":
        values, right = (it[:, : found.shape[1]] for it in lines.operand.sort(1, descending))
    else:
        values, right = lines.operand.topk(lines.length, 1, descending)
    if given.get("stable"):
        right = _with_ties_in_order(values, right)
        return lines.ruling(lines.operand.gather(1, right), right)
    if not given.get("sorted", True):
        right = torch.empty_like(right).scatter_(1, _order_found(lines, values, descending), right)
    return lines.picking(right, used_once(found, lines.length))


def _with_ties_in_order(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    length, runs = values.shape[1], torch.zeros_like(indices)
    runs[:, 1:] = (~same(values[:, 1:], values[:, :-1])).cumsum(1)
    return indices.gather(1, (runs * length + indices).topk(length, 1, largest=False)[1])


def _order_found(lines: _Lines, right: torch.Tensor, descending: bool) -> torch.Tensor:
    """The order of unsorted results: by their values if those are right, else by their indices."""
    values, by_value = lines.found(0).sort(1, descending)
    picked = lines.operand.gather(1, lines.found(1).clamp(0, lines.length - 1))
    are_right = same(values, right).all(1, keepdim=True)
    return torch.where(are_right, by_value, picked.argsort(1, descending))
