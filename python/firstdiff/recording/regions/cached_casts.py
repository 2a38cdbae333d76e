"""Autocast keeps its casts of weights until its outermost block ends, even if they change."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch.utils import _python_dispatch

from firstdiff.calls.kinds import pushed
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.runtime.compiler import never_compiled


class _StoppedError(Exception):
    pass


class _FirstOperand(_python_dispatch.TorchDispatchMode):
    """It stops the first operator, so nothing is computed and the cache gains no entry."""

    operand: Any = None

    @never_compiled
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operand = args[0]
        raise _StoppedError


def may_be_cached(value: Any) -> bool:
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and value.requires_grad and value.is_leaf and value.dtype == torch.float32


def _cached_cast(weight: torch.Tensor) -> torch.Tensor | None:
    mode = _FirstOperand()  # type: ignore[no-untyped-call]
    with torch.autocast(weight.device.type, cache_enabled=True):  # noqa: SIM117
        with torch._C._AutoDispatchBelowAutograd(), pushed(mode):
            with contextlib.suppress(_StoppedError):
                torch.mm(weight, weight)
    return None if mode.operand is weight else mode.operand


def _is_stale(weight: torch.Tensor, may_read: bool) -> bool:
    cast = _cached_cast(weight)
    if cast is None:
        return False
    if not may_read or cast.shape != weight.shape:
        return True
    if torch.is_grad_enabled() and not cast.requires_grad:
        return True
    return not torch.allclose(cast.detach(), weight.detach().to(cast.dtype), 0, 0, equal_nan=True)


def has_stale_cast(operands: list[Any], may_read: bool) -> bool:
    """Whether a cached cast has other values than its weight, or lacks the weight's gradient."""
    depth = torch.autocast_increment_nesting()  # The end of the outermost block empties the cache.
    try:
        if depth == 1 and not torch._C._is_any_autocast_enabled():
            return False
        with hidden_from_sessions(), torch._C.DisableTorchFunction():
            return any(_is_stale(it, may_read) for it in operands if may_be_cached(it))
    finally:
        torch.autocast_decrement_nesting()
