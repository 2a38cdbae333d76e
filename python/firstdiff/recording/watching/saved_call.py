"""A call that the guard caught, made again from the copies of its operands."""

from __future__ import annotations

import ctypes
from typing import Any, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.core.library import HAS_NAN
from firstdiff.recording.watching.guard import Catch, TensorForm
from firstdiff.recording.watching.recent_calls import RecentCall
from firstdiff.recording.watching.signatures import Slot
from firstdiff.tensors.memory import (
    ALIGNMENT,
    aligned_buffer,
    extent,
    movable,
    storage_range,
    strided,
)
from firstdiff.tensors.stored_form import in_memory, with_flags


def _tensor_of(form: TensorForm, address: int = 0, values: bytearray | None = None) -> torch.Tensor:
    size = torch.empty(0, dtype=form.dtype, device="cpu").element_size()
    run = aligned_buffer(form.bytes // size, form.dtype, form.device, address % ALIGNMENT)
    if values:
        run.copy_(torch.frombuffer(values, dtype=form.dtype))
    else:
        movable(run).zero_()
    return with_flags(strided(run, 0, form.shape, form.strides), form.flags)


def _span(tensor: torch.Tensor) -> torch.Tensor:
    memory = in_memory(tensor)
    return storage_range(memory, int(memory.storage_offset()), extent(memory))


def _filled(value: Any, tensors: list[torch.Tensor], numbers: Sequence[Any]) -> Any:
    if isinstance(value, Slot):
        return (tensors if value.is_tensor else numbers)[value.position]
    return [_filled(it, tensors, numbers) for it in value] if isinstance(value, list) else value


class SavedCall:
    def __init__(self, guarded: RecentCall, catch: Catch) -> None:
        self.serial, self.signature, self.place = guarded.serial, guarded.signature, guarded.place
        self.is_nan = catch.made == HAS_NAN
        self.had: int = catch.had
        self._guarded = guarded
        layout = guarded.layout
        self._addresses = guarded.addresses
        self.has_operands = catch.operands != 0
        self._values = [
            bytearray(
                (ctypes.c_char * form.bytes).from_address(catch.operands + at + address % ALIGNMENT)
            )
            if address and self.has_operands
            else None
            for form, at, address in zip(layout.forms, layout.places, self._addresses)
        ]
        self._tensors: list[torch.Tensor] = []

    def _operand(self, position: int) -> torch.Tensor:
        return _tensor_of(
            self._guarded.layout.forms[position], self._addresses[position], self._values[position]
        )

    def call(self) -> Call:
        """With new tensors that hold what the operands did before the operator ran."""
        signature, numbers = self.signature, self._guarded.numbers
        guarded = signature.guarded
        made = {i: self._operand(position) for position, i in enumerate(guarded.inputs)}
        made.update(zip(guarded.on_cpu, self._guarded.on_cpu))
        self._tensors = [
            (made[i] if i in made else _tensor_of(form)).requires_grad_(form.requires_grad)
            for i, form in enumerate(guarded.forms)
        ]
        values = _filled(signature.arguments, self._tensors, numbers)
        count = len(values) - len(signature.keywords)
        return signature.operator.bind(
            tuple(values[:count]),
            dict(zip(signature.keywords, values[count:])),
        )

    def put_results(self) -> list[torch.Tensor | None]:
        """Does what the operator did to the tensors of call(), and returns its results."""
        layout = self._guarded.layout
        first = len(layout.forms) - len(layout.on_device)
        saved = {position: self._operand(first + i) for i, position in enumerate(layout.on_device)}
        results: list[torch.Tensor | None] = []
        for position, (form, argument) in enumerate(zip(layout.results, layout.arguments)):
            result = saved.get(position) if position in saved or form is None else _tensor_of(form)
            if result is not None and argument is not None:
                target = self._tensors[argument]
                if (target.shape, target.stride()) == (result.shape, result.stride()):
                    _span(target).copy_(_span(result))
                else:  # An `out=` that was resized.
                    target.data = result
                result = target
            results.append(result)
        self._tensors += [result for result in results if result is not None]
        return results

    def release_tensors(self) -> None:
        """They stay alive until then."""
        self._tensors = []
