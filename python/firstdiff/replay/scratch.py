"""Scratch results whose size here is not the recorded one, as that of cuDNN's reserve may be.

The program has room only for the recorded size. It gets a ticket, for which the backward pass gets
the memory back.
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

    def hold(self, scratch: torch.Tensor, stand_in: torch.Tensor) -> None:
        """Makes the stand-in its ticket."""
        if not _can_be_ticket(stand_in):
            return
        ticket = _MARK + next(self._numbers).to_bytes(_NUMBER_BYTES, "little")
        stand_in[:_TICKET_BYTES] = torch.tensor(list(ticket), dtype=torch.uint8, device=CPU)
        self._held[ticket] = scratch.to(CPU)
        while sum(it.numel() * it.element_size() for it in self._held.values()) > HELD_BYTES:
            del self._held[next(iter(self._held))]

    def redeem(self, call: Call) -> None:
        """Puts the memory in the place of each ticket among the arguments."""
        for name, value in call.arguments.items():
            if name not in _READERS or value is None or not _can_be_ticket(value):
                continue
            ticket = bytes(value[:_TICKET_BYTES].tolist())
            if ticket in self._held:
                call.arguments[name] = self._held[ticket].to(value.device, copy=True)
            elif ticket.startswith(_MARK):
                raise UnsupportedError("its scratch memory has another size here, and was not kept")
