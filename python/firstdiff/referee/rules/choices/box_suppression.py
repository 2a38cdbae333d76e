"""torchvision's non-maximum suppression.

Tied scores may come in any order, and an overlap within rounding of the threshold may go either
way.
"""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.tensors.dtypes import roundoff_of

_PAIRS = 1 << 18  # Of boxes that are compared at once.


def _overlaps(
    some: torch.Tensor, others: torch.Tensor, threshold: float, unit: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Which pairs surely exceed the threshold, and which may."""
    a, b = some.t().unsqueeze(2), others.t().unsqueeze(1)
    width, height = (
        (torch.min(a[i + 2], b[i + 2]) - torch.max(a[i], b[i])).clamp(min=0) for i in (0, 1)
    )
    shared = width * height
    first, second = ((it[2] - it[0]) * (it[3] - it[1]) for it in (a, b))
    union = first + second - shared
    ratio = shared / union
    error = 4 * unit * ratio.abs() * (1 + (first.abs() + second.abs() + shared) / union.abs())
    error += roundoff_of(torch.float32) * abs(threshold)
    is_open = ~torch.isfinite(first + second)
    return (ratio - error > threshold) & ~is_open, (ratio + error > threshold) | is_open


def _order(scores: list[float], kept: list[int]) -> list[int]:
    """Sorts by falling score, with NaN first. Among ties, the boxes that were kept come first."""
    ranks = {box: rank for rank, box in reversed(list(enumerate(kept)))}

    def key(box: int) -> tuple[bool, float, int]:
        is_number = not math.isnan(scores[box])
        return is_number, -scores[box] if is_number else 0, ranks.get(box, len(kept))

    return sorted(range(len(scores)), key=key)


def _survivors(case: Case, kept: list[int]) -> list[int]:
    """Runs the greedy algorithm, and follows `kept` wherever either choice is right."""
    order, chosen = _order(case.given["scores"].tolist(), kept), set(kept)
    boxes, unit = case.wide["dets"][order], roundoff_of(case.given["dets"].dtype)
    was_kept = boxes.new_tensor([box in chosen for box in order], dtype=torch.bool)
    is_gone, survivors = torch.zeros_like(was_kept), []
    rows = max(_PAIRS // max(len(order), 1), 1)
    for start in range(0, len(order), rows):
        left = (~is_gone[start : start + rows]).nonzero()[:, 0] + start
        surely, maybe = _overlaps(boxes[left], boxes[start:], case.given["iou_threshold"], unit)
        for place, removes in zip(left.tolist(), surely | (maybe & ~was_kept[start:])):
            if not is_gone[place]:
                survivors.append(order[place])
                is_gone[start:] |= removes
    return survivors


@judges("torchvision::nms")
def _suppression(case: Case) -> Ruling:
    result = case.results[0]
    if result is None or not case.given["dets"].is_floating_point():
        raise UndecidedError("its boxes are not floats")
    kept = result.tolist()
    right = _survivors(case, kept)
    if len(right) == len(kept):
        return {0: Expected(result.new_tensor(right))}
    note = f"{len(right)} boxes should be kept, not {len(kept)}"
    if not kept:
        raise UndecidedError(note)
    # The right result is shown in the shape of the wrong one, with -1 for no box.
    shown = (right + [-1] * len(kept))[: len(kept)]
    if shown == kept:
        shown[-1] = right[len(kept)] if len(right) > len(kept) else -2
    return {0: Expected(result.new_tensor(shown), 0.0, note)}
