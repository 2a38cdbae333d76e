"""A region as the operators that it runs, and the memory that each one reads and writes."""

from __future__ import annotations

from typing import Any, Callable, Iterable, NamedTuple, Sequence

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.base.channel import Message
from firstdiff.calls import schemas
from firstdiff.calls.call import Call, decode, encode, encode_lazy_results
from firstdiff.tensors.dtypes import DTYPES, dtype_name
from firstdiff.tensors.memory import extent, require_plain, size_of, storage_of
from firstdiff.tensors.stored_form import in_memory


class Slot(NamedTuple):
    """A view of one of a tape's storages, in its stored form."""

    storage: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int

    @classmethod
    def of(cls, storage: int, tensor: torch.Tensor) -> Slot:
        memory = in_memory(tensor)
        offset = int(memory.storage_offset()) if memory.numel() else 0
        return cls(storage, dtype_name(memory.dtype), list(memory.shape), memory.stride(), offset)

    def within(self, elements: torch.Tensor) -> torch.Tensor:
        first = int(elements.storage_offset()) + self.offset
        return elements.as_strided(self.shape, self.strides, first)

    def within_bytes(self, memory: torch.Tensor) -> torch.Tensor:
        return self.within(elements_of(memory, DTYPES[self.dtype]))


def elements_of(memory: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return memory[: len(memory) // dtype.itemsize * dtype.itemsize].view(dtype)


class Step(NamedTuple):
    name: str
    encoded: Message
    inputs: list[Slot]
    results: list[Slot | None]
    undefined: list[int]  # Positions among the results.
    # For a step of a custom kernel's reference, the dtype in which that kernel may compute.
    kernel_dtype: str = ""

    @classmethod
    def from_data(cls, data: list[Any]) -> Step:
        name, encoded, inputs, results, *rest = data
        return cls(
            name, encoded, [Slot(*it) for it in inputs], [it and Slot(*it) for it in results], *rest
        )

    def call(
        self, read: Callable[[Slot], torch.Tensor], device: Callable[[str], torch.device]
    ) -> Call:
        def tensor(plain: Message) -> torch.Tensor:
            operand = read(self.inputs[plain["input"]])
            return operand.detach().requires_grad_() if plain.get("requires_grad") else operand

        return decode(self.name, self.encoded, tensor, device)

    def slots(self) -> list[Slot]:
        return [*self.inputs, *filter(None, self.results)]


class Tape(NamedTuple):
    steps: list[Step]
    storages: list[tuple[int, str]]  # The bytes of each, and "cpu" or "cuda".

    @classmethod
    def from_data(cls, data: list[Any]) -> Tape:
        return cls([Step.from_data(it) for it in data[0]], data[1])

    def ends(self, kept: Iterable[int]) -> list[list[int]]:
        """For each step, the storages that nothing uses after it."""
        last = {slot.storage: i for i, step in enumerate(self.steps) for slot in step.slots()}
        ends: list[list[int]] = [[] for _ in self.steps]
        for storage in last.keys() - set(kept):
            ends[last[storage]].append(storage)
        return ends


class TapeWriter:
    def __init__(self, on_input: Callable[[int, torch.Tensor], None]) -> None:
        """`on_input` is told of each storage that a step uses and none has made."""
        self.tape = Tape([], [])
        self.references: list[StorageWeakRef] = []  # They also keep the keys from being reused.
        self.kernel_dtype = ""
        self._on_input = on_input
        self._numbers: dict[int, int] = {}

    def slot(self, tensor: torch.Tensor, is_new: bool = False) -> Slot:
        """With `is_new`, memory that the tape does not know yet holds nothing of use."""
        require_plain(tensor)
        storage, storages = storage_of(tensor), self.tape.storages
        number = self._numbers.setdefault(storage._cdata, len(storages))
        if number == len(storages):
            storages.append((0, tensor.device.type))
            self.references.append(StorageWeakRef(storage))
            if not is_new:
                self._on_input(number, tensor)
        storages[number] = max(storages[number][0], size_of(storage)), tensor.device.type
        return Slot.of(number, tensor)

    def begin(self, call: Call) -> tuple[Message, list[tuple[str, torch.Tensor]], list[Slot]]:
        """Call this before the operator runs, and give what it returns to end()."""
        call.unread = set()
        encoded, inputs = encode(call)
        return encoded, inputs, [self.slot(tensor) for _, tensor in inputs]

    def end(self, call: Call, begun: Any, returned: Any) -> Step:
        encoded, inputs, slots = begun
        for i, (name, tensor) in enumerate(inputs):
            if name in call.written:  # An `out=` may have been resized.
                slots[i] = self.slot(tensor)
        results = call.raw_results(returned)
        encoded["lazy_results"] = encode_lazy_results(results)
        made = [None if it is None else self.slot(it, is_new=True) for it in results]
        undefined = sorted(schemas.undefined_results(call))
        self.tape.steps.append(Step(call.name, encoded, slots, made, undefined, self.kernel_dtype))
        return self.tape.steps[-1]


def fills_storage(tensor: torch.Tensor) -> bool:
    size = tensor.element_size()
    return tensor.numel() == extent(tensor) and tensor.numel() * size == size_of(storage_of(tensor))
