"""The call of a CUDA graph. Its body has the tape that was captured, and for each argument the view
of the tape's storage that it is."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.regions.compiled_call import body_of
from firstdiff.regions.playing import Device, Memory, play
from firstdiff.regions.tape import Slot, Step, Tape
from firstdiff.tensors.memory import extent, storage_range
from firstdiff.tensors.stored_form import in_memory

CUDA_GRAPH = "region::cuda_graph"


def _bytes(operand: torch.Tensor) -> torch.Tensor:
    memory = in_memory(operand)
    return storage_range(memory, int(memory.storage_offset()), extent(memory)).view(torch.uint8)


def run_tape(
    call: Call, perform: Callable[[Step, Call], Sequence[Any]], device: Device
) -> list[torch.Tensor | None]:
    """Writes to the call's arguments, as the graph does, and returns its results."""
    body = body_of(call)
    slots = {name: Slot(*slot) for name, slot in body["operands"].items()}
    given = {slots[name].storage: _bytes(operand) for name, operand in call.arguments.items()}
    memory = Memory(Tape.from_data(body["tape"]), given, device)
    memory.lend_for_writing()
    play(memory, perform, slots.values())
    return call.results(None)
