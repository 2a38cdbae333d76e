"""Routine calls: those that repeat one that has passed. The core judges them from copies while the
script goes on (capture/live/routine_calls.h), and they are known again by their bare arguments."""

from __future__ import annotations

from typing import Any, Hashable, Iterable, NamedTuple

import torch

from firstdiff.calls.call import Call
from firstdiff.runtime.settings import settings_key
from firstdiff.tensors.memory import current_stream, tensors_in
from firstdiff.tensors.storages import KnownStorage, Storages

_MOST_ROUTINES = 1024
_MOST_TENSORS = 64
_Tensor = torch.Tensor


def gains_by_routine(device: torch.device) -> bool:
    """On a CPU the referee would only compete with the script."""
    return device.type == "cuda"


class Routine(NamedTuple):
    operator: str
    begin: bytes  # The two descriptions for the core.
    end: bytes
    results: list[Any]  # From BareCall.key_of_results().


class BareCall:
    """Calls with equal keys have equal descriptions. It raises for a tensor without memory."""

    __slots__ = ("_find", "key", "packed", "storages", "stream", "tensors")

    def __init__(self, storages: Storages, name: str, args: Any, kwargs: Any) -> None:
        self._find = storages.find
        self.storages: list[KnownStorage] = []
        self.tensors: list[torch.Tensor] = []
        self.packed = b""  # As CallStorages.packed(). A routine call uses one device only.
        self.stream = 0
        key = settings_key(name)
        key.append(name)
        self._add(key, args)
        if kwargs:
            key += kwargs
            self._add(key, kwargs.values())
        self.key: Hashable = tuple(key)

    def _position(self, known: KnownStorage) -> int:
        storages = self.storages
        if known in storages:
            return storages.index(known)
        if not storages and known.gpu >= 0:
            self.stream = current_stream(known.gpu)
        self.packed += known.packed(self.stream)
        storages.append(known)
        return len(storages) - 1

    def _add(self, key: list[Any], values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, _Tensor):
                known = self._find(value)
                self.tensors.append(value)
                key += (
                    value.shape,
                    value.stride(),
                    value.storage_offset(),
                    value.dtype,
                    value.requires_grad,
                    value.is_neg(),
                    known.gpu,
                    self._position(known),
                )
            elif isinstance(value, (list, tuple)):
                key.append(len(value))
                self._add(key, value)
            else:  # Equal numbers may differ in their type, or in the sign of zero.
                key.append(repr(value))

    def key_of_results(self, returned: Any) -> list[Any]:
        key: list[Any] = []
        for it in (returned,) if type(returned) is _Tensor else tensors_in(returned):
            if it is None:
                key.append(None)
            else:
                known = self._find(it)
                known.is_result = True
                key += it.shape, it.stride(), it.storage_offset(), it.dtype, self._position(known)
        return key


class Routines:
    def __init__(self, storages: Storages) -> None:
        self._storages = storages
        # For each operator that has routines: whether one of them writes to an argument.
        self.writes: dict[str, bool] = {}
        self.by_key: dict[Hashable, Routine] = {}

    def learn(self, call: Call, returned: Any, begin: bytes, end: bytes) -> None:
        """Takes a translated call that has passed, and is not random.

        An operator that takes indices never becomes routine: it may stop the GPU on some values,
        and the copies that are waiting would be lost. Nor does one that may resize an argument.
        """
        tensors = [tensor for _, tensor in call.tensors()]
        dtypes = {tensor.dtype for tensor in tensors}
        devices = {it.device for it in (*tensors, *tensors_in(returned)) if it is not None}
        if (
            not 0 < len(tensors) <= _MOST_TENSORS
            or len(devices) > 1
            or not gains_by_routine(tensors[0].device)
            or call.given is None
            or call.unread
            or not call.keywords.isdisjoint(call.written)
            or not all(it.is_floating_point or it is torch.bool for it in dtypes)
        ):
            return
        given = {name: value for name, value in call.arguments.items() if name in call.given}
        kwargs = {name: given.pop(name) for name in list(given) if name in call.keywords}
        bare = BareCall(self._storages, call.name, given.values(), kwargs)
        if len(self.by_key) >= _MOST_ROUTINES:
            self.by_key.clear()
        self.writes[call.name] = bool(call.written) or self.writes.get(call.name, False)
        self.by_key[bare.key] = Routine(call.operator, begin, end, bare.key_of_results(returned))
