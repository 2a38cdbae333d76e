"""Judges indexed writes to a small part of a large tensor, such as a token's to a KV cache.

The box that the indices span is judged as a call of its own. The rest must keep its bits.
"""

from __future__ import annotations

import json
from typing import Any, Callable, Iterator, Sequence

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.calls.call import Call
from firstdiff.referee.core.sections import Section
from firstdiff.referee.core.widened import fetch
from firstdiff.tensors.dtypes import DTYPES
from firstdiff.tensors.pieces import CPU, Box, count_of, pieces_of, whole

LEAST_ELEMENTS = 1 << 18  # A smaller tensor is judged whole, so that its report has a pattern.

_WRITING_AT_INDICES = (
    *("index_add", "index_copy", "index_fill", "index_put", "index_put_impl", "index_reduce"),
    *("scatter", "scatter_add", "scatter_reduce"),
)

Fetcher = Callable[[Message], torch.Tensor]


class _Span:
    """Narrows a box along the axes that have indices."""

    def __init__(self, shape: list[int], wraps: bool) -> None:
        self.starts, self.sizes, self._wraps = [0] * len(shape), list(shape), wraps

    def narrow(self, axis: int, index: torch.Tensor) -> torch.Tensor:
        """Returns the indices relative to the box."""
        if index.dtype not in (torch.int64, torch.int32) or index.numel() == 0:
            return index
        length = self.sizes[axis]
        places = torch.where(index < 0, index + length, index) if self._wraps else index
        first, last = int(places.min()), int(places.max())
        if first < 0 or last >= length:
            return index
        self.starts[axis], self.sizes[axis] = first, last + 1 - first
        return places - first


def _along_each_axis(span: _Span, indices: list[Any], fetched: Fetcher) -> list[Any]:
    narrowed, axis = [], 0
    for plain in indices:
        index = None if plain is None else fetched(plain)
        narrowed.append(None if index is None else span.narrow(axis, index))
        axis += index.dim() if index is not None and index.dtype in (torch.bool, torch.uint8) else 1
    return narrowed


def written_slice(channel: Channel, request: Message) -> Section | None:
    """None unless the call leaves most of a large `self` as it is."""
    operator = Call(request["call"], {}).operator.strip("_")
    if not request["call"].startswith("aten::") or operator not in _WRITING_AT_INDICES:
        return None
    given = {name: plain for name, plain, _ in json.loads(request["arguments"])["arguments"]}
    types = [view["type"] for view in request["inputs"]]
    shape = types[0]["shape"]
    if (
        count_of(shape) < LEAST_ELEMENTS
        or given["self"].get("input") != 0
        or [output["view"]["type"] for output in request["outputs"]] != types[:1]
        or any(other["shape"] == shape for other in types[1:])
    ):
        return None

    def fetched(plain: Message) -> torch.Tensor:
        it = types[plain["input"]]
        box = whole(it["shape"])
        return fetch(channel, {"number": plain["input"]}, DTYPES[it["dtype"]], box, CPU)

    span = _Span(shape, wraps="indices" in given or operator == "index_fill")
    arguments: dict[str, Any]
    if "indices" in given:
        arguments = {"indices": _along_each_axis(span, given["indices"], fetched)}
    else:
        rank = len(shape) - bool(given["self"].get("complex"))
        arguments = {"index": span.narrow(given["dim"] % rank, fetched(given["index"]))}
    box = Box(span.starts, span.sizes)
    if 2 * count_of(box.sizes) > count_of(shape):
        return None
    return Section(box, lambda other: box if list(other) == shape else whole(other), arguments)


def pieces_around(box: Box, shape: Sequence[int]) -> Iterator[Box]:
    """Covers the rest of the tensor, outside the box."""
    for axis, length in enumerate(shape):
        start, end = box.starts[axis], box.starts[axis] + box.sizes[axis]
        for first, size in ((0, start), (end, length - end)):
            starts = [*box.starts[:axis], first, *[0] * len(shape[axis + 1 :])]
            slab = Box(starts, [*box.sizes[:axis], size, *shape[axis + 1 :]])
            for piece in pieces_of(slab.sizes) if size > 0 else ():
                yield piece.within(slab)
