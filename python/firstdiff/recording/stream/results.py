"""Tells the core which tensors the program has taken from its layers (ProgramResult in
formats/core/recording.h)."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable, Iterator, Mapping, Tuple

import torch

from firstdiff.base.channel import Message
from firstdiff.tensors.memory import is_plain
from firstdiff.tensors.storages import CallStorages, Storages

Named = Tuple[str, torch.Tensor]

_PLAIN_VALUES = frozenset([bool, int, float, str, type(None)])
_DEEPEST = 16


def named_tensors(value: Any, path: str = "", within: tuple[int, ...] = ()) -> Iterator[Named]:
    """Each with its path through tuples, lists, dicts and dataclasses, such as "logits" or "0.1".
    Other objects, such as a cache, hold the model's state and not its answer."""
    if isinstance(value, torch.Tensor):
        yield path, value
    elif id(value) not in within and len(within) < _DEEPEST:
        for key, item in _items(value):
            if type(item) not in _PLAIN_VALUES:
                inner = f"{path}.{key}" if path else str(key)
                yield from named_tensors(item, inner, (*within, id(value)))


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, (list, tuple)):
        return zip(getattr(value, "_fields", range(len(value))), value)
    if dataclasses.is_dataclass(value):
        return [(it.name, getattr(value, it.name, None)) for it in dataclasses.fields(value)]
    return ()


def describe_taken(storages: Storages, named: Iterable[Named], common: Message) -> list[Message]:
    """Those of the tensors whose memory a layer has written, each with the members of `common`."""
    own, taken = CallStorages(storages), []
    for name, tensor in named:
        if storages.is_result(tensor) and is_plain(tensor) and tensor.numel() > 0:
            view = own.view(tensor)
            view["storage"] = own.all[view["storage"]].number
            taken.append({**common, "view": view, "name": name.encode(errors="replace").decode()})
    return taken
