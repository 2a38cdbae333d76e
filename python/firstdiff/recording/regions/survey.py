"""Finds out, before a compiled region first runs, what it writes and whether it can be judged."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, NamedTuple

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call, encode, operator_of
from firstdiff.referee.regions.own_thread import on_own_thread
from firstdiff.referee.regions.tracing import Trace, traced
from firstdiff.regions.tape import Slot
from firstdiff.tensors.memory import bytes_of, storage_of
from firstdiff.tensors.pieces import CPU, count_of
from firstdiff.tensors.stored_form import flags_of, with_flags

_WIDE_BYTES = 8
_COPIES_OF_A_RESULT = 5  # The actual and the exact one, its spread, and those of the present run.
_COPIES_WITHIN_A_STEP = 8


class Findings(NamedTuple):
    written: list[str]
    differentiated: list[str]  # The operands whose gradients the source itself takes.
    casts_after_write: bool  # Whether it casts an operand that it has written to.


def _alias(value: Any) -> Any:
    """The same memory, which autograd does not tie to the script's tensor."""
    if not isinstance(value, torch.Tensor):
        return value
    memory = Slot.of(0, value).within_bytes(bytes_of(storage_of(value))).data
    return with_flags(memory, flags_of(value)).requires_grad_(value.requires_grad and value.is_leaf)


def _bytes_to_judge(trace: Trace, differentiated: int) -> int:
    """`differentiated` counts the elements that get a gradient. Most results are kept for those."""
    sizes = {
        it.storage: count_of(it.shape) for step in trace.tape.steps for it in step.results if it
    }
    results = [it for it in trace.results if it is not None]
    held, most = set(), 0
    for step, ended in zip(trace.tape.steps, trace.tape.ends(it.storage for it in results)):
        held |= {it.storage for it in step.results if it}
        most = max(most, sum(map(sizes.__getitem__, held)))
        held -= set(ended)
    elements = sum(sizes.values()) if differentiated else most
    elements += _COPIES_OF_A_RESULT * (differentiated + sum(count_of(it.shape) for it in results))
    elements += _COPIES_WITHIN_A_STEP * max(sizes.values(), default=0)
    return _WIDE_BYTES * elements + 2 * sum(map(len, trace.given.values()))


def _room_on(device: torch.device) -> int:
    if device == CPU:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + cached)


def _casts_after_write(trace: Trace) -> bool:
    written: set[int] = set()
    for step in trace.tape.steps:
        if operator_of(step.name) == "_to_copy" and step.inputs[0].storage in written:
            return True
        written.update(it.storage for it in step.results if it and it.storage in trace.given)
    return False


def _traced_on_aliases(call: Call) -> tuple[Trace, list[str]]:
    """Also returns the operands that got a gradient."""
    aliases = {name: _alias(value) for name, value in call.arguments.items()}
    got: dict[str, bool] = {}
    for name, alias in aliases.items():
        if getattr(alias, "requires_grad", False):
            alias.register_hook(lambda it, name=name: got.update({name: it is not None}))
    trace = traced(dataclasses.replace(call, arguments=aliases), torch.device)
    return trace, [name for name in got if got[name]]


def given_gradients(call: Call) -> list[str]:
    """The operands to which the source gives a gradient, in this call of a backward pass."""
    device = next((it for it in call.devices() if it != CPU), CPU)
    return on_own_thread(lambda: _traced_on_aliases(call)[1], device)


def surveyed(call: Call) -> Findings:
    """Runs the source graph once, and undoes its writes. Raises if it cannot be judged."""
    encode(call)
    gpus = {it for it in call.devices() if it != CPU}
    if len(gpus) > 1:
        raise UnsupportedError("it works on several GPUs")
    device = next(iter(gpus), CPU)
    wanting = [it for _, it in call.tensors() if it.requires_grad and torch.is_grad_enabled()]

    def survey() -> Findings:
        trace, differentiated = _traced_on_aliases(call)
        needed = _bytes_to_judge(trace, sum(it.numel() for it in wanting))
        if needed > _room_on(device):
            raise UnsupportedError(f"that would take {needed / 2**30:.1f} GiB of memory")
        return Findings(trace.written, differentiated, _casts_after_write(trace))

    return on_own_thread(survey, device)
