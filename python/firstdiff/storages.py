"""Numbers the storages that a recording meets, and sends the parts that an operator uses."""

from __future__ import annotations

from typing import Iterable, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.channel import Channel, Message
from firstdiff.shared_memory import SharedMemory
from firstdiff.tensors import ALIGNMENT, extent, on_host, storage_bytes, storage_of, type_of

CHUNK_BYTES = 1 << 20


class Part(NamedTuple):
    """Whole chunks of a storage, which the program tells apart by their digests."""

    tensor: torch.Tensor
    first: int
    end: int

    def elements(self) -> tuple[torch.Tensor, int, int]:
        """The tensor, the number of the first element in its storage, and their count."""
        size = self.tensor.element_size()
        return self.tensor, self.first // size, (self.end - self.first) // size


class _Known(NamedTuple):
    number: int
    address: int
    size: int
    reference: StorageWeakRef  # It also keeps the key from being used again.


class Storages:
    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}
        self._count = 0
        self._ended: list[int] = []

    def number(self, tensor: torch.Tensor) -> int:
        """A storage that was resized counts as a new one."""
        storage = storage_of(tensor)
        known = self._known.get(storage._cdata)
        place = (storage.data_ptr(), storage_bytes(tensor))
        if known is None or (known.address, known.size) != place:
            if known is not None:
                self._ended.append(known.number)
            known = _Known(self._count, *place, StorageWeakRef(storage))
            self._known[storage._cdata] = known
            self._count += 1
        return known.number

    def take_ended(self) -> list[int]:
        """The storages that were freed since the last call."""
        freed = [key for key, known in self._known.items() if known.reference.expired()]
        ended, self._ended = self._ended + [self._known.pop(key).number for key in freed], []
        return ended

    def __len__(self) -> int:
        return len(self._known)

    def view(self, tensor: torch.Tensor, name: str = "") -> Message:
        return {
            "name": name,
            "type": type_of(tensor),
            "strides": list(tensor.stride()),
            "offset": tensor.storage_offset() if tensor.numel() > 0 else 0,
            "storage": self.number(tensor),
        }

    def parts(self, tensors: Iterable[torch.Tensor]) -> list[Part]:
        """One for each storage."""
        parts: dict[int, Part] = {}
        for tensor in tensors:
            size, offset = tensor.element_size(), int(tensor.storage_offset())
            first = offset * size // CHUNK_BYTES * CHUNK_BYTES
            end = -(-(offset + extent(tensor)) * size // CHUNK_BYTES) * CHUNK_BYTES
            part = Part(tensor, first, min(end, storage_bytes(tensor) // size * size))
            other = parts.get(self.number(tensor))
            if tensor.numel() == 0:
                part = other or Part(tensor, 0, 0)
            elif other is not None and other.end > 0:
                narrowest = min(tensor, other.tensor, key=torch.Tensor.element_size)
                part = Part(narrowest, min(part.first, other.first), max(part.end, other.end))
            parts[self.number(tensor)] = part
        return list(parts.values())

    def send(
        self, channel: Channel, shared: SharedMemory, message: Message, parts: list[Part]
    ) -> None:
        """Those that find no room in the shared memory follow the message."""
        described = [self._share(shared, part) for part in parts]
        channel.send({**message, "parts": described})
        for part, description in zip(parts, described):
            if description["shared_at"] < 0:
                for address, size in on_host(*part.elements()):
                    channel.send_memory(address, size)

    def _share(self, shared: SharedMemory, part: Part) -> Message:
        misalignment = storage_of(part.tensor).data_ptr() % ALIGNMENT
        start = shared.reserve(part.end - part.first, misalignment)
        if start >= 0:
            shared.write(start, *part.elements())
        return {
            "storage": self.number(part.tensor),
            "bytes": storage_bytes(part.tensor),
            "misalignment": misalignment,
            "gpu": part.tensor.device.index if part.tensor.is_cuda else -1,
            "first": part.first,
            "end": part.end,
            "shared_at": start,
        }
