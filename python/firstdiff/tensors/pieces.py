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
PIECE_ELEMENTS = 1 << 19  # In float64 this fits in the caches, and is enough work for 16 threads.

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
        """Moves a box that is relative to `outer` into the coordinates of the whole tensor."""
        return Box([a + b for a, b in zip(self.starts, outer.starts)], self.sizes)


def count_of(shape: Sequence[int]) -> int:
    return functools.reduce(operator.mul, shape, 1)


def whole(shape: Sequence[int]) -> Box:
    return Box([0] * len(shape), list(shape))


def pieces_of(shape: Sequence[int], kept: int = 0) -> Iterator[Box]:
    """Cuts a shape into boxes of at most PIECE_ELEMENTS, in row-major order. The last `kept` axes
    are never cut, which may make a box larger."""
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
    """Reads the copy back, so that a faulty bus is not mistaken for a faulty layer."""
    require_same_bits(to.copy_(sent).cpu(), sent)


def upload_bytes(to: torch.Tensor, address: int, size: int) -> None:
    """Does what upload() does, from host memory to the start of a flat tensor on a GPU.

    Pinned memory transfers faster, and PyTorch keeps it for the next piece.
    """
    count = -(-size // to.element_size())
    sent, back = (torch.empty(count, dtype=to.dtype, device=CPU, pin_memory=True) for _ in range(2))
    ctypes.memset(sent.data_ptr() + size, 0, count * to.element_size() - size)
    ctypes.memmove(sent.data_ptr(), address, size)
    require_same_bits(back.copy_(to[:count].copy_(sent)), sent)


def have_same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Both tensors must be contiguous, of one type, and on the host."""
    size = first.numel() * first.element_size()
    return size == 0 or _memcmp(first.data_ptr(), second.data_ptr(), size) == 0


def require_same_bits(arrived: torch.Tensor, sent: torch.Tensor) -> None:
    if not have_same_bits(arrived, sent):
        size = sent.numel() * sent.element_size()
        raise UploadError(
            f"a tensor of {size} bytes changed on its way between the host and a GPU: "
            "hardware suspected; run firstdiff doctor"
        )
