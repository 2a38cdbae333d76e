"""Keeps scratch results, such as cuDNN's reserve, whose size here is not the recorded one.

The program has room only for the recorded size. So it gets a placeholder with a ticket number, and
the real memory is put back when the backward pass is given that placeholder.
"""

from __future__ import annotations

import itertools

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.tensors.pieces import CPU

HELD_BYTES = 2 << 30  # Beyond this, the oldest are dropped.

_READERS = ("reserve", "reserveSpace", "workspace")  # The arguments that take such memory.
_MARK = b"firstdiff"
_NUMBER_BYTES = 7
_TICKET_BYTES = len(_MARK) + _NUMBER_BYTES


def _can_be_ticket(tensor: torch.Tensor) -> bool:
    return tensor.dtype == torch.uint8 and tensor.dim() == 1 and len(tensor) >= _TICKET_BYTES


class HeldScratch:
    def __init__(self) -> None:
        self._held: dict[bytes, torch.Tensor] = {}
        self._numbers = itertools.count()

    def hold(self, scratch: torch.Tensor, placeholder: torch.Tensor) -> None:
        """Keeps the scratch memory, and writes its ticket into the placeholder."""
        if not _can_be_ticket(placeholder):
            return
        ticket = _MARK + next(self._numbers).to_bytes(_NUMBER_BYTES, "little")
        placeholder[:_TICKET_BYTES] = torch.tensor(list(ticket), dtype=torch.uint8, device=CPU)
        self._held[ticket] = scratch.to(CPU)
        while sum(it.numel() * it.element_size() for it in self._held.values()) > HELD_BYTES:
            del self._held[next(iter(self._held))]

    def restore(self, call: Call) -> None:
        """Replaces each argument that holds a ticket with the memory that was kept for it."""
        for name, value in call.arguments.items():
            if name not in _READERS or value is None or not _can_be_ticket(value):
                continue
            ticket = bytes(value[:_TICKET_BYTES].tolist())
            if ticket in self._held:
                call.arguments[name] = self._held[ticket].to(value.device, copy=True)
            elif ticket.startswith(_MARK):
                raise UnsupportedError("its scratch memory has another size here, and was not kept")
