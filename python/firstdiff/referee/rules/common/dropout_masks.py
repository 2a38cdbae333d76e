"""Helpers for the rules that recover the dropout mask of a fused kernel."""

from __future__ import annotations

import math

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.tensors.pieces import CPU

_RATE_STEP = 1 / 256  # FlashAttention compares random bytes.
_LOG_ODDS = 25  # A correct mask is refused less than once in exp(25) times.


def current_gpu() -> torch.device:
    if not (torch.cuda.is_available() and torch.cuda.is_initialized()):
        raise UndecidedError("only a GPU can show what its dropout drew")
    return torch.device("cuda", torch.cuda.current_device())


def is_plausible(kept: int, count: int, dropout: float) -> bool:
    """Whether the number that was kept fits the rate, by Bernstein's inequality."""
    variance = count * (dropout * (1 - dropout) + _RATE_STEP)
    spread = _LOG_ODDS / 3 + math.sqrt(_LOG_ODDS**2 / 9 + 2 * _LOG_ODDS * variance)
    return abs(kept - count * (1 - dropout)) <= count * _RATE_STEP + spread


def plausible_masks(
    masks: list[torch.Tensor], kept: int, count: int, dropout: float
) -> tuple[list[torch.Tensor], str]:
    """The masks, or else correctly drawn ones to report in their place, with a note on why."""
    if is_plausible(kept, count, dropout):
        return masks, ""
    generator = torch.Generator(device=CPU).manual_seed(0)
    drawn = [torch.empty_like(it).bernoulli_(1 - dropout, generator=generator) for it in masks]
    return drawn, f"its dropout kept {kept} of {count} elements, at a rate of {dropout:g}"
