"""Memory that the recording program maps too (capture/pytorch/shared_memory.h)."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
from pathlib import Path

import torch

from firstdiff.tensors.memory import ALIGNMENT, on_host, storage_range


class SharedMemory:
    """It has two halves: the program judges one operator in one while the next fills the other.

    If the memory cannot be mapped, reserve() never finds room.
    """

    def __init__(self, path: str = "", label: str = "") -> None:
        self._address = self._half_bytes = 0
        self._half = self._used = 0
        with contextlib.suppress(OSError):
            # Under another /proc than the program's, the path may lead to any file.
            if not label or label not in os.readlink(path):
                return
            with Path(path).open("r+b") as file:
                self._mapping = mmap.mmap(file.fileno(), 0)
            self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
            self._half_bytes = len(self._mapping) // 2

    def reserve(self, size: int, misalignment: int) -> int:
        """Returns an offset, or -1 if there is no room."""
        start = self._used + (misalignment - self._used) % ALIGNMENT
        if size == 0 or start + size > self._half_bytes:
            return -1
        self._used = start + size
        return self._half * self._half_bytes + start

    def write(self, offset: int, tensor: torch.Tensor, first: int, count: int) -> None:
        """Writes `count` elements of the tensor's storage, from number `first` on."""
        if tensor.is_cuda and hasattr(torch, "frombuffer"):
            # Twice as fast as by way of pinned memory.
            room = torch.frombuffer(self._mapping, dtype=tensor.dtype, count=count, offset=offset)
            room.copy_(storage_range(tensor, first, count))
            return
        for address, size in on_host(tensor, first, count):
            ctypes.memmove(self._address + offset, address, size)
            offset += size

    def swap_halves(self) -> None:
        """Call this once the program has answered an operator, and so is done with earlier ones."""
        self._half, self._used = 1 - self._half, 0
