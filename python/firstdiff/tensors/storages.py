"""Numbers the storages that a recording meets, and sends the parts that an operator uses."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.base.channel import Channel, Message
from firstdiff.tensors.memory import (
    ALIGNMENT,
    bytes_of,
    extent,
    is_plain,
    on_host,
    storage_bytes,
    storage_of,
    type_of,
)
from firstdiff.tensors.shared_memory import SharedMemory
from firstdiff.tensors.stored_form import in_memory

CHUNK_BYTES = 1 << 20
_BATCH_BYTES = 64 * CHUNK_BYTES
_WIDEST_ELEMENT = 8


class Part(NamedTuple):
    """A range of bytes of a storage, in whole chunks. The program keeps a digest of each chunk."""

    tensor: torch.Tensor
    first: int
    end: int

    def elements(self) -> tuple[torch.Tensor, int, int]:
        """The tensor, the number of the first element in its storage, and their count."""
        size = self.tensor.element_size()
        return self.tensor, self.first // size, (self.end - self.first) // size


def in_batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Regroups the parts into lists that are small enough for the shared memory."""
    batch: list[Part] = []
    size = 0
    for tensor, first, end in parts:
        for start in range(first, end, _BATCH_BYTES):
            batch.append(Part(tensor, start, min(end, start + _BATCH_BYTES)))
            size += max(batch[-1].end - start, ALIGNMENT * 64)
            if size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


class _StorageInfo(NamedTuple):
    number: int
    address: int
    size: int
    misalignment: int
    watched: bool  # If so, a change that no recorded operator made counts as unseen work.
    reference: StorageWeakRef  # It also keeps the key from being used again.


def _may_be_loaded_into(tensor: torch.Tensor) -> bool:
    """Memory that cannot be resized belongs to NumPy, a file or another process, which may write
    the next batch into it. Parameters are assumed never to be overwritten in that way."""
    if tensor.is_cuda or any(isinstance(it, torch.nn.Parameter) for it in (tensor, tensor._base)):
        return False
    return not getattr(storage_of(tensor), "resizable", lambda: True)()


class Storages:
    def __init__(self, watching: bool) -> None:
        self._watching = watching
        self._known: dict[tuple[int, bool], _StorageInfo] = {}
        self._count = 0
        self._ended: list[int] = []
        self._has_realigned = False

    def _find(self, tensor: torch.Tensor) -> _StorageInfo:
        """A storage that was resized counts as a new one. The tensor must be in its stored form."""
        storage = storage_of(tensor)
        address, size = storage.data_ptr(), storage_bytes(tensor)
        # A mapped file may hold misaligned elements. They count as a separate storage.
        misaligned = address % tensor.element_size() != 0
        known = self._known.get((storage._cdata, misaligned))
        if known is None or (known.address, known.size) != (address, size):
            if known is not None:
                self._ended.append(known.number)
            misalignment = address % ALIGNMENT - misaligned * (address % _WIDEST_ELEMENT)
            watched = self._watching and not misaligned and not _may_be_loaded_into(tensor)
            reference = StorageWeakRef(storage)
            known = _StorageInfo(self._count, address, size, misalignment, watched, reference)
            self._known[storage._cdata, misaligned] = known
            self._has_realigned |= misaligned
            self._count += 1
        if known.watched and size % tensor.element_size() != 0:
            # Its last chunk would have a different length, and so a different digest, for each
            # dtype.
            known = self._known[storage._cdata, misaligned] = known._replace(watched=False)
        return known

    def forget(self, tensor: torch.Tensor) -> None:
        """The next time that its storage is used, the contents count as an ordinary input."""
        key = self._watched_key(tensor)
        if key is not None:
            self._ended.append(self._known.pop(key).number)

    def stop_watching(self, tensor: torch.Tensor) -> None:
        """From now on, a change to its storage counts as a new input, and not as unseen work."""
        key = self._watched_key(tensor)
        if key is not None:
            self._known[key] = self._known[key]._replace(watched=False)

    def _watched_key(self, tensor: torch.Tensor) -> tuple[int, bool] | None:
        key = (storage_of(tensor)._cdata, False) if is_plain(tensor) else None
        return key if key in self._known and self._known[key].watched else None

    def known_parts(self, tensor: torch.Tensor) -> list[Part]:
        """Empty if the tensor's storage is not being watched."""
        return [] if self._watched_key(tensor) is None else self.watched_parts([tensor])

    def fresh_parts(self, tensor: torch.Tensor) -> list[Part]:
        """The parts of memory that was just allocated, whose contents are arbitrary.

        The allocator may hand a kernel the block that holds its previous result, and its write
        would then not show. So the lowest bit of the first float is flipped.
        """
        parts = self.watched_parts([tensor])
        if parts and (tensor.is_floating_point() or tensor.is_complex()):
            bytes_of(storage_of(tensor))[:1].bitwise_xor_(1)
        return parts

    def watched_parts(self, tensors: list[torch.Tensor]) -> list[Part]:
        plain = [in_memory(it) for it in tensors if it.numel() > 0 and is_plain(it)]
        return self.parts(tensor for tensor in plain if self._find(tensor).watched)

    def all_watched_parts(self) -> Iterator[Part]:
        """The whole of every watched storage that is still alive."""
        for known in [known for known in self._known.values() if known.watched]:
            storage = torch.UntypedStorage._new_with_weak_ptr(known.reference.cdata)
            if storage is not None and storage.size() == known.size:
                yield Part(bytes_of(storage), 0, known.size)

    def notes(self) -> list[str]:
        note = "some tensors lay at addresses that their dtype does not allow; a replay aligns them"
        return [note] if self._has_realigned else []

    def take_ended(self) -> list[int]:
        """The storages that were freed since the last call."""
        freed = [key for key, known in self._known.items() if known.reference.expired()]
        ended, self._ended = self._ended + [self._known.pop(key).number for key in freed], []
        return ended

    def view(self, tensor: torch.Tensor, name: str = "") -> Message:
        tensor = in_memory(tensor)
        return {
            "name": name,
            "type": type_of(tensor),
            "strides": list(tensor.stride()),
            "offset": tensor.storage_offset() if tensor.numel() > 0 else 0,
            "storage": self._find(tensor).number,
        }

    def parts(self, tensors: Iterable[torch.Tensor]) -> list[Part]:
        """Returns one part for each storage, which covers all of its tensors."""
        parts: dict[int, Part] = {}
        for tensor in map(in_memory, tensors):
            number = self._find(tensor).number
            size, offset = tensor.element_size(), int(tensor.storage_offset())
            first = offset * size // CHUNK_BYTES * CHUNK_BYTES
            end = -(-(offset + extent(tensor)) * size // CHUNK_BYTES) * CHUNK_BYTES
            part = Part(tensor, first, min(end, storage_bytes(tensor) // size * size))
            other = parts.get(number)
            if tensor.numel() == 0:
                part = other or Part(tensor, 0, 0)
            elif other is not None and other.end > 0:
                narrowest = min(tensor, other.tensor, key=torch.Tensor.element_size)
                part = Part(narrowest, min(part.first, other.first), max(part.end, other.end))
            parts[number] = part
        return list(parts.values())

    def send(
        self, channel: Channel, shared: SharedMemory, message: Message, parts: list[Part]
    ) -> None:
        """Parts that do not fit in the shared memory are sent after the message."""
        described = [self._share(shared, part) for part in parts]
        channel.send({**message, "parts": described})
        for part, description in zip(parts, described):
            if description["shared_at"] < 0:
                for address, size in on_host(*part.elements()):
                    channel.send_memory(address, size)

    def _share(self, shared: SharedMemory, part: Part) -> Message:
        known = self._find(part.tensor)
        start = shared.reserve(part.end - part.first, known.misalignment)
        if start >= 0:
            shared.write(start, *part.elements())
        return {
            "storage": known.number,
            "bytes": known.size,
            "misalignment": known.misalignment,
            "watched": known.watched,
            "gpu": part.tensor.device.index if part.tensor.is_cuda else -1,
            "first": part.first,
            "end": part.end,
            "shared_at": start,
        }
