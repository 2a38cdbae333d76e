"""Numbers the storages that a recording meets, and describes them to the core."""

from __future__ import annotations

import itertools
import struct
from typing import Iterator

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.base.channel import Message
from firstdiff.tensors.marks import mark
from firstdiff.tensors.memory import (
    ALIGNMENT,
    bytes_of,
    current_stream,
    is_plain,
    size_of,
    storage_of,
    type_of,
)
from firstdiff.tensors.stored_form import in_memory

_WIDEST_ELEMENT = 8
_LIVE_STORAGE = struct.Struct("<qQqqqqQ")  # As in capture/live/descriptions.h.


class KnownStorage:
    __slots__ = (
        "address",
        "gpu",
        "is_result",
        "misalignment",
        "number",
        "reference",
        "size",
        "watched",
    )
    address: int
    gpu: int
    is_result: bool  # A recorded operator has written to it.
    misalignment: int
    number: int
    reference: StorageWeakRef  # It also keeps the key from being used again.
    size: int
    watched: bool  # If so, a change that no recorded operator made counts as unseen work.

    def packed(self, stream: int) -> bytes:
        return _LIVE_STORAGE.pack(
            self.number, self.address, self.size, self.misalignment, self.gpu, self.watched, stream
        )


def _may_be_loaded_into(tensor: torch.Tensor) -> bool:
    """Host memory that cannot be resized belongs to NumPy, a file or another process, which may
    write the next batch into it. Parameters are assumed never to be overwritten in that way."""
    if tensor.is_cuda or any(isinstance(it, torch.nn.Parameter) for it in (tensor, tensor._base)):
        return False
    return not getattr(storage_of(tensor), "resizable", lambda: True)()


class Storages:
    def __init__(self, watching: bool) -> None:
        self._watching = watching
        self._known: dict[tuple[int, bool], KnownStorage] = {}
        self._numbers = itertools.count()
        self._ended: list[int] = []
        self._has_realigned = False

    def find(self, tensor: torch.Tensor) -> KnownStorage:
        """A storage that was resized counts as a new one."""
        storage = storage_of(tensor)
        address, size = storage.data_ptr(), size_of(storage)
        # A mapped file may hold misaligned elements. They count as a separate storage.
        misaligned = (
            address % _WIDEST_ELEMENT != 0 and address % in_memory(tensor).element_size() != 0
        )
        key = storage._cdata, misaligned
        known = self._known.get(key)
        if known is not None:
            if known.address == address and known.size == size:
                return known
            self._ended.append(known.number)
        known = KnownStorage()
        known.number, known.address, known.size = next(self._numbers), address, size
        known.misalignment = address % ALIGNMENT - misaligned * (address % _WIDEST_ELEMENT)
        known.gpu = tensor.get_device() if tensor.is_cuda else -1
        known.watched = self._watching and not misaligned and not _may_be_loaded_into(tensor)
        known.is_result, known.reference = False, StorageWeakRef(storage)
        self._has_realigned |= misaligned
        self._known[key] = known  # Last, since Ctrl-C may break this off.
        return known

    def forget(self, tensor: torch.Tensor) -> None:
        """The next time that its storage is used, the contents count as an ordinary input."""
        if self.is_watched(tensor):
            self._ended.append(self._known.pop((storage_of(tensor)._cdata, False)).number)
        elif is_plain(tensor) and self.is_result(tensor):
            self._known[storage_of(tensor)._cdata, False].is_result = False

    def stop_watching(self, tensor: torch.Tensor) -> None:
        """From now on, a change to its storage counts as a new input, and not as unseen work."""
        if self.is_watched(tensor):
            self._known[storage_of(tensor)._cdata, False].watched = False

    def _seen(self, tensor: torch.Tensor) -> KnownStorage | None:
        return self._known.get((storage_of(tensor)._cdata, False)) if is_plain(tensor) else None

    def is_watched(self, tensor: torch.Tensor) -> bool:
        known = self._seen(tensor)
        return known is not None and known.watched

    def is_result(self, tensor: torch.Tensor) -> bool:
        known = (
            self._known.get((storage_of(tensor)._cdata, False))
            if tensor.layout is torch.strided
            else None
        )
        return known is not None and known.is_result

    def watch_fresh(self, tensor: torch.Tensor) -> bool:
        """Takes memory that was just allocated, and returns whether it is watched.

        The allocator may hand a kernel the block that holds its previous result, and its write
        would then not show. So floats are marked, or else the lowest bit of the first is flipped.
        """
        if tensor.numel() == 0 or not is_plain(tensor) or not self.find(tensor).watched:
            return False
        if (tensor.is_floating_point() or tensor.is_complex()) and not mark(tensor):
            bytes_of(storage_of(tensor))[:1].bitwise_xor_(1)
        return True

    def all_watched(self) -> Iterator[torch.Tensor]:
        """The bytes of every watched storage that is still alive."""
        for known in [known for known in self._known.values() if known.watched]:
            storage = torch.UntypedStorage._new_with_weak_ptr(known.reference.cdata)
            if storage is not None and storage.size() == known.size > 0:
                yield bytes_of(storage)

    def notes(self) -> list[str]:
        note = "some tensors lay at addresses that their dtype does not allow; a replay aligns them"
        return [note] if self._has_realigned else []

    def take_ended(self) -> list[int]:
        """The storages that were freed since the last call."""
        freed = [key for key, known in self._known.items() if known.reference.expired()]
        ended, self._ended = self._ended + [self._known.pop(key).number for key in freed], []
        return ended


class CallStorages:
    """The storages of one call, which its views name by their positions in this list."""

    def __init__(self, storages: Storages) -> None:
        self._find = storages.find
        self.all: list[KnownStorage] = []
        self._positions: dict[KnownStorage, int] = {}

    def position(self, tensor: torch.Tensor) -> int:
        known = self._find(tensor)
        position = self._positions.get(known)
        if position is None:
            position = self._positions[known] = len(self.all)
            self.all.append(known)
        return position

    def view(self, tensor: torch.Tensor, name: str = "") -> Message:
        tensor = in_memory(tensor)
        return {
            "name": name,
            "type": type_of(tensor),
            "strides": list(tensor.stride()),
            "offset": tensor.storage_offset() if tensor.numel() > 0 else 0,
            "storage": self.position(tensor),
        }

    def gpus(self) -> set[int]:
        return {known.gpu for known in self.all if known.gpu >= 0}

    def packed(self) -> bytes:
        return b"".join(
            [it.packed(current_stream(it.gpu) if it.gpu >= 0 else 0) for it in self.all]
        )
