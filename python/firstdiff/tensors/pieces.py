"""Cutting a tensor into pieces, so that host memory does not grow with it."""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator
from typing import Iterator, NamedTuple, Sequence

import torch

from firstdiff.base.errors import UploadError

CPU = torch.device("cpu")
PIECE_ELEMENTS = 1 << 19  # In float64 they stay in the caches, and are enough for 16 threads.

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class Box(NamedTuple):
    """A range along each axis."""

    starts: Sequence[int]
    sizes: Sequence[int]

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        for axis, (start, size) in enumerate(zip(self.starts, self.sizes)):
            if size != tensor.shape[axis]:
                tensor = tensor.narrow(axis, start, size)
        return tensor

    def within(self, outer: Box) -> Box:
        """Where it lies, if its starts count from those of `outer`."""
        return Box([a + b for a, b in zip(self.starts, outer.starts)], self.sizes)


def count_of(shape: Sequence[int]) -> int:
    return functools.reduce(operator.mul, shape, 1)


def whole(shape: Sequence[int]) -> Box:
    return Box([0] * len(shape), list(shape))


def pieces_of(shape: Sequence[int], kept: int = 0) -> Iterator[Box]:
    """Runs of elements in row-major order. Each has at most PIECE_ELEMENTS, but for the last `kept`
    axes, which are never cut."""
    axes = range(len(shape) - kept)
    if count_of(shape) <= PIECE_ELEMENTS or not axes:
        yield whole(shape)
        return
    axis = next((i for i in axes if count_of(shape[i + 1 :]) <= PIECE_ELEMENTS), axes[-1])
    inner = shape[axis + 1 :]
    step = max(PIECE_ELEMENTS // count_of(inner), 1)
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            size = min(step, shape[axis] - start)
            yield Box([*outer, start, *[0] * len(inner)], [*[1] * axis, size, *inner])


def upload(to: torch.Tensor, sent: torch.Tensor) -> None:
    """Checks the arrival, so that a faulty bus is not taken for a faulty layer."""
    require_same_bits(to.copy_(sent).cpu(), sent)


def require_same_bits(arrived: torch.Tensor, sent: torch.Tensor) -> None:
    """Both are contiguous, and on the host."""
    size = sent.numel() * sent.element_size()
    if size > 0 and _memcmp(arrived.data_ptr(), sent.data_ptr(), size) != 0:
        raise UploadError(
            f"a tensor of {size} bytes changed on its way between the host and a GPU: "
            "hardware suspected; run firstdiff doctor"
        )
