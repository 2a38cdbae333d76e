"""Operands and results pass through slots of shared memory.

capture/pytorch/shared_slots.h is the other end, and describes the exchange.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import Iterator, Sequence

import torch

from firstdiff.base.channel import Channel
from firstdiff.tensors.memory import movable, on_host

SLOT_COUNT = 8
SLOT_BYTES = 8 << 20


class Slots:
    def __init__(self, channel: Channel, descriptor: int) -> None:
        self._channel = channel
        self._memory = ctypes.c_char.from_buffer(mmap.mmap(descriptor, SLOT_COUNT * SLOT_BYTES))
        self._signal = ctypes.c_char()
        os.close(descriptor)

    def receive(self, sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yields the address and size of each piece of these blocks, valid until the next one."""
        pieces = [piece for size in sizes for piece in _piece_sizes(size)]
        for number, size in enumerate(pieces):
            self._wait_for_signal()
            yield self._address(number), size
            if number + SLOT_COUNT < len(pieces):
                self._send_signal()

    def send(self, tensors: Sequence[torch.Tensor]) -> None:
        """Sends the elements of each in row-major order."""
        number = 0
        for tensor in tensors:
            packed = movable(tensor).detach().contiguous()
            for address, size in _pieces_on_host(packed):
                if number >= SLOT_COUNT:
                    self._wait_for_signal()
                ctypes.memmove(self._address(number), address, size)
                self._send_signal()
                number += 1

    def _address(self, piece: int) -> int:
        return ctypes.addressof(self._memory) + piece % SLOT_COUNT * SLOT_BYTES

    def _wait_for_signal(self) -> None:
        self._channel.receive_memory(ctypes.addressof(self._signal), 1)

    def _send_signal(self) -> None:
        self._channel.send_memory(ctypes.addressof(self._signal), 1)


def _piece_sizes(size: int) -> list[int]:
    return [min(SLOT_BYTES, size - start) for start in range(0, size, SLOT_BYTES)]


def _pieces_on_host(packed: torch.Tensor) -> Iterator[tuple[int, int]]:
    first, count = int(packed.storage_offset()), packed.numel()
    step = SLOT_BYTES // packed.element_size()
    for start in range(0, count, step):
        yield from on_host(packed, first + start, min(step, count - start))
