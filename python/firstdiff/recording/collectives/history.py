"""What a rank remembers of one group's collectives."""

from __future__ import annotations

import collections
from typing import Any, Iterable

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.tensors.memory import storage_of

_MOST_STORAGES = 4096


class History:
    def __init__(self) -> None:
        self.calls = 0
        self._calls_by_signature: collections.Counter[Any] = collections.Counter()
        # By storage. The reference keeps the key from being used again.
        self._left_running: dict[int, tuple[int, StorageWeakRef]] = {}

    def count(self, signature: Any) -> bool:
        """Returns whether a sample takes this call: the 1st, 8th, 27th and so on of its signature.

        All ranks make a group's calls in one order, so they choose alike without talking.
        """
        self.calls += 1
        self._calls_by_signature[signature] += 1
        count = self._calls_by_signature[signature]
        return bool(round(count ** (1 / 3)) ** 3 == count)

    def leave_running(self, written: Iterable[torch.Tensor]) -> None:
        for tensor in written:
            if tensor.layout == torch.strided:
                storage = storage_of(tensor)
                self._left_running.pop(storage._cdata, None)
                self._left_running[storage._cdata] = _version(tensor), StorageWeakRef(storage)
        while len(self._left_running) > _MOST_STORAGES:
            del self._left_running[next(iter(self._left_running))]

    def may_be_running_on(self, tensors: Iterable[torch.Tensor]) -> bool:
        """NCCL runs a group's calls in order, so a program may give one call's result to the next
        without waiting. A wait is not seen, but a later write to the tensor implies one."""
        return any(
            self._left_running.get(storage_of(tensor)._cdata, [None])[0] == _version(tensor)
            for tensor in tensors
        )


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
