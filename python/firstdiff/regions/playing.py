"""Runs a tape in the dtypes that it was written with."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Sequence

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.regions.tape import Slot, Step, Tape
from firstdiff.tensors.memory import without_repeats

Device = Callable[[str], torch.device]


class OtherShapeError(UnsupportedError):
    def __init__(self, step: Step) -> None:
        super().__init__(f"the shape that {step.name} gives depends on rounding")


class Memory:
    """A tape's storages, as bytes. Those that are given are copied before they are written to."""

    def __init__(self, tape: Tape, given: dict[int, torch.Tensor], device: Device) -> None:
        self.tape, self.device = tape, device
        self._bytes = dict(given)
        self._borrowed = set(given)

    def lend_for_writing(self) -> None:
        self._borrowed.clear()

    def read(self, slot: Slot) -> torch.Tensor:
        return slot.within_bytes(self._storage(slot.storage))

    def writable(self, slot: Slot) -> torch.Tensor:
        if slot.storage in self._borrowed:
            self._borrowed.remove(slot.storage)
            given = self._bytes.pop(slot.storage)
            self._storage(slot.storage)[: len(given)] = given
        return self.read(slot)

    def free(self, storage: int) -> None:
        self._bytes.pop(storage, None)

    def _storage(self, number: int) -> torch.Tensor:
        if number not in self._bytes:
            size, kind = self.tape.storages[number]
            self._bytes[number] = self._fresh(size, self.device(kind))
        return self._bytes[number]

    def _fresh(self, size: int, device: torch.device) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=device)

    def prepare_writes(self, step: Step) -> None:
        written = {slot.storage for slot in step.results if slot is not None}
        for slot in step.inputs:
            if slot.storage in written:
                self.writable(slot)

    def call_of(self, step: Step) -> Call:
        self.prepare_writes(step)
        return step.call(self.read, self.device)

    def put(self, step: Step, results: Sequence[torch.Tensor | None]) -> None:
        for position, (slot, result) in enumerate(zip(step.results, results)):
            if slot is None or result is None:
                continue
            if result.numel() != torch.Size(slot.shape).numel():
                if position in step.undefined:
                    continue
                raise OtherShapeError(step)
            target, result = self.writable(slot), result.detach().reshape(slot.shape)
            if (target.data_ptr(), target.stride()) != (result.data_ptr(), result.stride()):
                without_repeats(target, slot.strides).copy_(without_repeats(result, slot.strides))


def play(
    memory: Memory, perform: Callable[[Step, Call], Sequence[Any]], wanted: Iterable[Slot | None]
) -> list[torch.Tensor | None]:
    """perform() returns a call's results in their stored form."""
    wanted = list(wanted)
    ends = memory.tape.ends(slot.storage for slot in wanted if slot is not None)
    for step, ended in zip(memory.tape.steps, ends):
        memory.put(step, perform(step, memory.call_of(step)))
        for storage in ended:
            memory.free(storage)
    return [None if slot is None else memory.read(slot) for slot in wanted]
