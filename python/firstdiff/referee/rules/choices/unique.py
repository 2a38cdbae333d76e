"""The `unique` operators. Each NaN is distinct, and results that were not asked for are ignored."""

from __future__ import annotations

import torch

from firstdiff.referee.core.case import Case, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.ties import comparable, counting, exactly, same, used_once


def _rows(tensor: torch.Tensor, axis: int | None) -> torch.Tensor:
    """A row for each element, or for each slice along the axis."""
    moved = tensor.reshape(-1) if axis is None else tensor.transpose(0, axis)
    return comparable(moved.reshape(len(moved), moved.shape[1:].numel()))


def _order(rows: torch.Tensor) -> torch.Tensor:
    """The lexicographic order of the rows."""
    if rows.shape[1] == 1:
        return rows[:, 0].argsort()
    return torch.argsort(torch.unique(rows, dim=0, return_inverse=True)[1])


def _as_result(rows: torch.Tensor, result: torch.Tensor, axis: int | None) -> torch.Tensor:
    return (
        rows if axis is None else rows.reshape(result.transpose(0, axis).shape).transpose(0, axis)
    )


def _miscounted(case: Case, distinct: torch.Tensor, found: torch.Tensor) -> Ruling:
    """For a result of the wrong length. If the common part agrees, its last entry is blamed."""
    note = f"it has {len(found)} distinct values, and should have {len(distinct)}"
    if len(found) == 0:
        raise UndecidedError(note)
    right = torch.cat([distinct[: len(found)], found[len(distinct) :]])
    if same(right, found).all():
        right[-1] = distinct[-1] if not same(distinct[-1], found[-1]).all() else found[-1] == 0
    ruling = {at: exactly(it, it) for at, it in enumerate(case.results) if it is not None}
    right = _as_result(right, case.results[0], case.given.get("dim"))
    return {**ruling, 0: exactly(right, case.results[0], note)}


@judges("_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive")
def _unique(case: Case) -> Ruling:
    given, results = case.given, case.results
    operand, axis = given["self"], given.get("dim")
    asked = [True, given["return_inverse"], given.get("return_counts")]
    ruling = {
        at: exactly(it, it) for at, it in enumerate(results) if not asked[at] and it is not None
    }
    if operand.numel() == 0:
        return ruling
    rows = _rows(operand, axis)
    has_nan, is_consecutive = (rows != rows).any(1), "consecutive" in case.operator
    if axis is not None and not is_consecutive and has_nan.any():
        raise UndecidedError("slices with NaN have no defined order")

    order = counting(len(rows)) if is_consecutive else _order(rows)
    ordered, begins = rows[order], torch.ones_like(has_nan)
    begins[1:] = (ordered[1:] != ordered[:-1]).any(1)
    distinct = ordered[begins]
    inverse = torch.empty_like(order).scatter_(0, order, begins.cumsum(0) - 1)
    found = _rows(results[0], axis)
    if len(found) != len(distinct):
        return _miscounted(case, distinct, found)
    if not given.get("sorted", True):
        places = _order(found)
        distinct, inverse = distinct[places.argsort()], places[inverse]
    counts = torch.bincount(inverse)

    if asked[1] and not is_consecutive:
        chosen = results[1].reshape(-1)
        inside = chosen.clamp(0, len(distinct) - 1)
        ties = (chosen == inside) & has_nan & same(distinct[inside], rows).all(1)
        inverse = torch.where(ties & used_once(chosen, len(distinct)), chosen, inverse)
    for at, right in enumerate((_as_result(distinct, results[0], axis), inverse, counts)):
        if asked[at]:
            ruling[at] = exactly(right, results[at])
    return ruling
