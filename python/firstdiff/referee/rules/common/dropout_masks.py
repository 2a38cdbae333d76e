"""What the rules share that recover the mask of a fused kernel's dropout."""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.tensors.pieces import CPU

_RATE_STEP = 1 / 256  # FlashAttention compares random bytes.
_SURPRISE = 25  # An honest draw is refused less than once in exp(25) times.


def current_gpu() -> torch.device:
    if not (torch.cuda.is_available() and torch.cuda.is_initialized()):
        raise UndecidedError("only a GPU can show what its dropout drew")
    return torch.device("cuda", torch.cuda.current_device())


def is_plausible(kept: int, count: int, dropout: float) -> bool:
    """By Bernstein's inequality."""
    variance = count * (dropout * (1 - dropout) + _RATE_STEP)
    spread = _SURPRISE / 3 + math.sqrt(_SURPRISE**2 / 9 + 2 * _SURPRISE * variance)
    return abs(kept - count * (1 - dropout)) <= count * _RATE_STEP + spread


def honest_draws(masks: list[torch.Tensor], dropout: float) -> list[torch.Tensor]:
    """Masks of the same shapes, to show a right result in place of one that is implausible."""
    generator = torch.Generator(device=CPU).manual_seed(0)
    return [torch.empty_like(it).bernoulli_(1 - dropout, generator=generator) for it in masks]


def implausible_note(kept: int, count: int, dropout: float) -> str:
    return f"its dropout kept {kept} of {count} elements, at a rate of {dropout:g}"
