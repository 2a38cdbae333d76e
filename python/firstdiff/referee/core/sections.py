"""Operators whose results can be computed a piece at a time, each by a small call of the same kind.

Such a call has no index beyond 2^31, so it cannot share an index overflow with the judged call.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.invoke import find_operator
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.pieces import Box, whole


class Section(NamedTuple):
    """A smaller call that computes one box of every output."""

    box: Box | None  # None for the whole outputs.
    part: Callable[[Sequence[int]], Box]  # The box that it reads of an operand of that shape.
    arguments: dict[str, Any]  # Arguments that replace those of the whole call.


WHOLE_CALL = Section(None, whole, {})


class Splitter(NamedTuple):
    section: Callable[[Box], Section]
    kept: int = 0  # This many of the last axes must stay whole.


def _pointwise(box: Box) -> Section:
    def part(shape: Sequence[int]) -> Box:
        skipped = len(box.sizes) - len(shape)
        axes = list(zip(shape, box.starts[skipped:], box.sizes[skipped:]))
        return Box(
            [start if length > 1 else 0 for length, start, _ in axes],
            [size if length > 1 else 1 for length, _, size in axes],
        )

    return Section(box, part, {})


def _flip(axes: Sequence[int]) -> Splitter:
    def cut(box: Box) -> Section:
        def part(shape: Sequence[int]) -> Box:
            starts = list(box.starts)
            for axis in axes:
                starts[axis] = shape[axis] - starts[axis] - box.sizes[axis]
            return Box(starts, box.sizes)

        return Section(box, part, {})

    return Splitter(cut)


def _spaced(start: float, end: float, steps: int) -> Splitter:
    def at(position: int) -> float:
        return start + (end - start) * position / (steps - 1)

    def cut(box: Box) -> Section:
        first, count = box.starts[0], box.sizes[0]
        arguments = {"start": at(first), "end": at(first + count - 1), "steps": count}
        return Section(box, lambda _: box, arguments)

    return Splitter(cut)


def _keeping(kept: int, call: Call) -> Splitter:
    def cut(box: Box) -> Section:
        def part(shape: Sequence[int]) -> Box:
            return Box(box.starts, [*box.sizes[:-kept], *shape[-kept:]])

        sizes = {"input_size": list(box.sizes)} if "input_size" in call.arguments else {}
        return Section(box, part, sizes)

    return Splitter(cut, kept)


def splitter_for(call: Call, shapes: list[list[int]], floats: bool) -> Splitter | None:
    """None if the call cannot be split. `floats` says whether all of its outputs are floats."""
    given = call.arguments
    if any(shape != shapes[0] for shape in shapes):
        return None
    if call.operator == "flip":
        return _flip(given["dims"])
    if call.operator in ("linspace", "logspace"):
        ends = given["start"], given["end"]
        plain = floats and all(isinstance(end, (int, float)) for end in ends)
        return _spaced(*ends, shapes[0][0]) if plain else None
    traits = row_of(call.name).traits
    if "planes" in traits:
        return _keeping(int(traits["planes"][0]), call)
    if "lines" in traits:
        rank = len(shapes[0])
        axes = given.get("dims") if call.operator == "roll" else [given.get("dim", -1)]
        return _keeping(rank - min(axis % rank for axis in axes), call) if axes else None
    pointwise = getattr(getattr(torch, "Tag", None), "pointwise", None)
    is_pointwise = "pointwise" in traits or pointwise in getattr(find_operator(call), "tags", ())
    return Splitter(_pointwise) if is_pointwise else None
