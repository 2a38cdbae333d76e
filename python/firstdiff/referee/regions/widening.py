"""A tape's memory with its floats in float64."""

from __future__ import annotations

import torch

from firstdiff.regions.playing import Device, Memory
from firstdiff.regions.tape import Slot, Tape, elements_of
from firstdiff.tensors.dtypes import COMPUTED_FLOATS, DTYPES

# Rounding to fewer bits than these is the program's own choice, so the reference does it too.
WIDENED = COMPUTED_FLOATS


class WideMemory(Memory):
    """A storage is widened when a float is first written to it, so weights stay as they are."""

    def __init__(
        self, tape: Tape, given: dict[int, torch.Tensor], device: Device, fresh_byte: int
    ) -> None:
        super().__init__(tape, given, device)
        self._fresh_byte = fresh_byte
        self._wide: dict[int, tuple[torch.dtype, torch.Tensor]] = {}

    def _fresh(self, size: int, device: torch.device) -> torch.Tensor:
        return torch.full([size], self._fresh_byte, dtype=torch.uint8, device=device)

    def read(self, slot: Slot) -> torch.Tensor:
        dtype = DTYPES[slot.dtype]
        own, values = self._wide.get(slot.storage, (None, None))
        if values is None:
            view = super().read(slot)
        elif own == dtype:
            return slot.within(values)
        else:  # It reads the bits as another dtype.
            view = slot.within_bytes(values.to(own).view(torch.uint8))
        return view.double() if dtype in WIDENED else view

    def writable(self, slot: Slot) -> torch.Tensor:
        number, dtype = slot.storage, DTYPES[slot.dtype]
        if number in self._wide and self._wide[number][0] != dtype:
            own, values = self._wide.pop(number)
            self._bytes[number] = values.to(own).view(torch.uint8)
        if dtype not in WIDENED:
            return super().writable(slot)
        if number not in self._wide:
            elements = elements_of(self._storage(number), dtype)
            self._wide[number] = dtype, elements.to(torch.float64, copy=True)
            self._borrowed.discard(number)
            super().free(number)
        return self.read(slot)

    def free(self, storage: int) -> None:
        super().free(storage)
        self._wide.pop(storage, None)
