"""The tensors of a custom kernel's call: which it may write, and copies of them."""

from __future__ import annotations

import dataclasses
from typing import Any, Collection

import torch

from firstdiff.calls.call import Call
from firstdiff.tensors.marks import MOST_BYTES
from firstdiff.tensors.memory import ALIGNMENT, aligned_buffer, bytes_of, size_of, storage_of


def writable(arguments: dict[str, Any], first: Collection[str] = ()) -> list[str]:
    """The names of the single tensors. One that is given twice keeps its name among `first`."""
    names: dict[Any, str] = {}
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor) and value.layout is torch.strided and value.numel() > 0:
            strides = value.stride()
            if 0 in strides and any(n > 1 and not step for n, step in zip(value.shape, strides)):
                continue
            key = value.data_ptr(), value.shape, strides
            if key not in names or (name in first and names[key] not in first):
                names[key] = name
    return list(names.values())


def split_arguments(call: Call, left_out: Collection[str] = ()) -> tuple[list[Any], dict[str, Any]]:
    """Those that are passed by position, and the keywords."""
    passed = [
        (name, value)
        for name, value in call.arguments.items()
        if name not in left_out and (call.given is None or name in call.given)
    ]
    positional = [value for name, value in passed if name not in call.keywords]
    return positional, {name: value for name, value in passed if name in call.keywords}


def copy_of(call: Call) -> Call | None:
    """Copies whole storages, since a kernel may reach beyond a view. None if they are too large."""
    storages = {storage_of(it)._cdata: storage_of(it) for _, it in call.tensors()}
    if sum(map(size_of, storages.values())) > MOST_BYTES:
        return None
    copies = {
        key: aligned_buffer(size_of(it), torch.uint8, it.device, it.data_ptr() % ALIGNMENT).copy_(
            bytes_of(it)
        )
        for key, it in storages.items()
    }
    arguments = {name: _in_copies(value, copies) for name, value in call.arguments.items()}
    return dataclasses.replace(call, arguments=arguments)


def _in_copies(value: Any, copies: dict[int, torch.Tensor]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_in_copies(item, copies) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    memory = copies[storage_of(value)._cdata]
    offset = memory.storage_offset() // value.element_size() + value.storage_offset()
    made = torch.empty(0, dtype=value.dtype, device=value.device)
    made.set_(storage_of(memory).untyped(), offset, value.shape, value.stride())
    return made.requires_grad_(value.requires_grad)
