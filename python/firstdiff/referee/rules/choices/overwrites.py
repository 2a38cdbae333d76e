"""Writes by index. Where several go to one element, any of them may win.

The cost is one copy of the operand in its own dtype, plus work for each element that is written.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.rules.common.ties import counting, same


def _positions(shape: torch.Size, select: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """The flat positions of what `select` takes from a tensor of that shape."""
    shape = shape or torch.Size([1])
    parts = []
    for axis, length in enumerate(shape):
        offsets = counting(length) * shape[axis + 1 :].numel()
        parts.append(select(offsets.reshape(-1, *[1] * (len(shape) - axis - 1)).expand(shape)))
    return sum(parts[1:], parts[0])


def _overwritten(case: Case, before: torch.Tensor, positions: torch.Tensor, source: Any) -> Ruling:
    """`source` is a number, or a tensor that broadcasts to the positions."""
    result = case.results[0]
    if before.is_complex():
        result = torch.view_as_complex(result.contiguous())
    if not isinstance(source, torch.Tensor):
        source = before.new_empty([]).fill_(source)
    writes = source.to(before.dtype).expand(positions.shape).reshape(-1)
    positions = positions.reshape(-1)
    expected = before.reshape(-1).clone()
    won = same(result.reshape(-1)[positions], writes)
    stored, writes = _storable(expected), _storable(writes)
    for places, values in ((positions, writes), (positions[won], writes[won])):
        if case.operator.startswith("scatter"):  # The reference must avoid the judged kernel.
            stored[places] = values
        else:
            stored.scatter_(0, places, values)
    return {0: Expected(expected.reshape(result.shape), 0.0)}


def _storable(values: torch.Tensor) -> torch.Tensor:
    """The CPU cannot write these dtypes by index, so they are viewed as signed integers."""
    if not str(values.dtype).startswith(
        ("torch.float8", "torch.uint16", "torch.uint32", "torch.uint64")
    ):
        return values
    return values.view(getattr(torch, f"int{8 * values.element_size()}"))


@judges("index_put", "index_put_", "_index_put_impl_")
def _index_put(case: Case) -> Ruling:
    given = case.given
    if given["accumulate"] or given["self"].numel() == 0:
        return {}
    indices = tuple(_as_subscript(index) for index in given["indices"])
    positions = _positions(given["self"].shape, lambda offsets: offsets[indices])
    values = given["values"]
    values = values.reshape(values.shape[max(values.dim() - positions.dim(), 0) :])
    return _overwritten(case, given["self"], positions, values)


def _as_subscript(index: torch.Tensor | None) -> Any:
    if index is None:
        return slice(None)
    return index.bool() if index.dtype in (torch.bool, torch.uint8) else index.long()


@judges("index_copy", "index_copy_", "index_fill", "index_fill_", unless_empty="self")
def _along_axis(case: Case) -> Ruling:
    given = case.given
    before = given["self"]
    subscripts: list[Any] = [slice(None)] * max(before.dim(), 1)
    subscripts[given["dim"]] = given["index"].reshape(-1).long()
    positions = _positions(before.shape, lambda offsets: offsets[tuple(subscripts)])
    source = given["source"].reshape(positions.shape) if "source" in given else given["value"]
    return _overwritten(case, before, positions, source)


@judges("put", "put_")
def _put(case: Case) -> Ruling:
    given = case.given
    if given["accumulate"]:
        return {}
    index = given["index"].reshape(-1)
    positions = torch.where(index < 0, index + given["self"].numel(), index)
    return _overwritten(case, given["self"], positions, given["source"].reshape(-1))


@judges("scatter", "scatter_")
def _scatter(case: Case) -> Ruling:
    given = case.given
    if "reduce" in given or given["index"].numel() == 0:
        return {}
    before = given["self"]
    index = given["index"].reshape(given["index"].shape or [1]).long()
    positions = _positions(before.shape, lambda offsets: offsets.gather(given["dim"], index))
    source = given["src"] if "src" in given else given["value"]
    if isinstance(source, torch.Tensor) and source.dim() > 0:
        source = source[tuple(slice(length) for length in index.shape)]
    return _overwritten(case, before, positions, source)


@judges("max_unpool2d", "max_unpool3d", unless_empty="self")
def _unpool(case: Case) -> Ruling:
    pooled, size = case.given["self"], torch.Size(case.given["output_size"])
    shape = torch.Size([pooled.shape[: -len(size)].numel(), size.numel()])
    index = case.given["indices"].reshape(shape[0], -1)
    positions = _positions(shape, lambda offsets: offsets.gather(1, index))
    zeros = pooled.new_zeros([]).expand(shape)
    return _overwritten(case, zeros, positions, pooled.reshape(index.shape))
