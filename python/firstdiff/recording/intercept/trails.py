"""Follows elements that a kernel left unwritten, or made NaN, through the operators after it.

They may be padding, which the program slices or masks away. The kernel is wrong only once they
have spoiled a whole result, or have reached Python.
"""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from firstdiff.calls import schemas
from firstdiff.calls.call import Call
from firstdiff.calls.kinds import OperatorKind
from firstdiff.calls.operator_table import row_of
from firstdiff.custom.observation import Oddity
from firstdiff.custom.operands import copy_of, split_arguments
from firstdiff.tensors.dtypes import COMPUTED_FLOATS
from firstdiff.tensors.marks import MOST_BYTES
from firstdiff.tensors.memory import is_plain, storage_bytes, storage_of, without_repeats

_FOLLOWED_OPERATORS = 256
_READERS = ("_local_scalar_dense", "equal", "allclose")


def _can_follow(tensor: torch.Tensor) -> bool:
    return (
        tensor.dtype in COMPUTED_FLOATS and is_plain(tensor) and storage_bytes(tensor) <= MOST_BYTES
    )


def _is_harmless_with_nans(kind: OperatorKind, call: Call) -> bool:
    """Some others check their operands' values, and would stop the GPU."""
    is_simple = row_of(kind.name).translated or torch.Tag.pointwise in kind.func.tags
    return is_simple and row_of(kind.name).replayable and not schemas.is_random(kind.func, call)


class _Memory(NamedTuple):
    """Both tensors have an element for each of a storage's."""

    storage: StorageWeakRef
    flags: torch.Tensor
    values: torch.Tensor  # An element that no longer has this value has been written unseen.

    def laid_out(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        layout = tensor.shape, tensor.stride(), tensor.storage_offset()
        return [it.as_strided(*layout) for it in (self.flags, self.values)]


class Trail:
    """The memory whose values depend on one oddity's elements."""

    def __init__(
        self, oddity: Oddity, result: torch.Tensor, convict: Callable[[str], None]
    ) -> None:
        self._sentence, self._is_nan, self._convict = oddity.sentence, oddity.kind == "nan", convict
        self._masks: dict[tuple[int, torch.dtype], _Memory] = {}
        self._operators_left = _FOLLOWED_OPERATORS
        self._put(result, oddity.mask)

    def is_over(self) -> bool:
        return self._operators_left <= 0 or all(it.storage.expired() for it in self._masks.values())

    def _memory_of(self, tensor: torch.Tensor) -> _Memory | None:
        memory = (
            self._masks.get((storage_of(tensor)._cdata, tensor.dtype)) if is_plain(tensor) else None
        )
        size = 0 if memory is None else len(memory.flags) * tensor.element_size()
        return memory if size and size == storage_bytes(tensor) else None

    def mask_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """None if none of its elements depends on the oddity."""
        memory = self._memory_of(tensor)
        if memory is None:
            return None
        flags, values = memory.laid_out(tensor)
        mask = flags & ((values == tensor) | (values.isnan() & tensor.isnan()))
        return mask if mask.any() else None

    def _put(self, tensor: torch.Tensor, mask: torch.Tensor | None) -> None:
        if mask is None or not _can_follow(tensor):
            self.forget(tensor)
            return
        memory = self._memory_of(tensor)
        if memory is None and mask.any():
            storage, count = storage_of(tensor), storage_bytes(tensor) // tensor.element_size()
            with torch.inference_mode(False):
                flags = torch.zeros(count, dtype=torch.bool, device=tensor.device)
                memory = _Memory(StorageWeakRef(storage), flags, flags.to(tensor.dtype))
            self._masks[storage._cdata, tensor.dtype] = memory
        if memory is not None:
            for kept, new in zip(memory.laid_out(tensor), (mask, tensor.detach())):
                kept.copy_(new)

    def forget(self, tensor: torch.Tensor) -> None:
        """Something may have written to its storage in a way that cannot be followed."""
        if is_plain(tensor):
            storage = storage_of(tensor)._cdata
            self._masks = {key: it for key, it in self._masks.items() if key[0] != storage}

    def note_use(self, use: str) -> None:
        self._operators_left = 0
        self._convict(f"{self._sentence} {use}")

    def _results_with(self, kind: OperatorKind, call: Call, value: float) -> list[Any]:
        copy = copy_of(call)
        if copy is None:
            return []
        for (_, tensor), (_, copied) in zip(call.tensors(), copy.tensors()):
            mask = self.mask_of(tensor)
            if mask is not None:
                target, once = (
                    without_repeats(it, tensor.stride()) for it in (copied.detach(), mask)
                )
                target.masked_fill_(once, value)
        positional, keywords = split_arguments(copy)
        return copy.raw_results(kind.run(*positional, **keywords))

    def _spoiled(self, kind: OperatorKind, call: Call) -> list[torch.Tensor | None]:
        """Runs the operator on copies, with other values in those elements. Garbage that is
        multiplied by zero does no harm, but a NaN does."""
        runs = [self._results_with(kind, call, value) for value in (math.nan, 1.0, 64.0)]
        return [
            nan.isnan() & ~one.isnan() & ((one != other) | self._is_nan)
            if nan is not None and nan.dtype in COMPUTED_FLOATS
            else None
            for nan, one, other in zip(*runs)
        ]

    def before(self, kind: OperatorKind, call: Call, where: str) -> list[torch.Tensor | None]:
        """Call this before an operator runs. Returns a mask for each result that it can follow."""
        self._operators_left -= 1
        masks = [
            it for it in (self.mask_of(tensor) for _, tensor in call.tensors()) if it is not None
        ]
        if not masks:
            return []
        if call.operator in _READERS:
            self.note_use(f"The program read them{where}.")
        if kind.is_idle or not _is_harmless_with_nans(kind, call):
            return []
        spoiled = self._spoiled(kind, call)
        # An operator that only moves elements may pick the padding, and nothing else.
        mixes = row_of(kind.name).kind != "exact" and not all(mask.all() for mask in masks)
        is_sum = any(mask.numel() > 1 for mask in masks) and call.operator != "index"
        for mask in spoiled:
            if (
                mask is not None
                and mask.numel()
                and mask.all()
                and (mixes or (is_sum and mask.numel() == 1))
            ):
                self.note_use(f"All of the result of {call.operator}{where} depends on them.")
                return []
        return spoiled

    def after(self, call: Call, returned: Any, spoiled: list[torch.Tensor | None]) -> None:
        for number, result in enumerate(call.raw_results(returned)):
            mask = spoiled[number] if number < len(spoiled) else None
            if result is not None and (mask is not None or call.written):
                self._put(result, mask)
