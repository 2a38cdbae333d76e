"""What was seen of a custom kernel while it ran, on its way to the bundle and to the referee."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

import torch

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call


class Oddity(NamedTuple):
    """Some elements of one result."""

    kind: str  # "unwritten", "nan" or "unstable".
    result: int
    mask: torch.Tensor
    elements: int
    position: int  # Of the first, in row-major order.
    value: float
    sentence: str

    def key(self) -> list[int]:
        """As GrowingBundle::take() writes it into a call whose elements the program has used."""
        return [self.result, self.position, self.elements]


@dataclass
class Observation:
    facts: Message = field(default_factory=dict)  # They join Call.custom.
    has_drawn: bool = False
    oddity: Oddity | None = None
    use: str = ""  # A sentence on how the program has used the oddity's elements.
    was_sent: bool = False  # The referee has made the oddity the layer's finding.


class Kept(NamedTuple):
    call: Call  # With copies of the operands as they were before it.
    # Does what the kernel did to them, and returns its results. It takes Observation.use.
    finish: Callable[[str], Any]


class _Thread(threading.local):
    observation: Observation | None = None  # Of the call that has just run.
    inside: Observation | None = None  # Of the operator or function that is running.
    runs_reference = False  # Kernels that a reference launches are no layers.


current = _Thread()
