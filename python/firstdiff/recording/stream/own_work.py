"""Hides firstdiff's own work from the compiler, and from a session that lies around this one.

There is such a session when a program with its own `with` block runs below `firstdiff record` or
`watch`. The referee makes NaNs and infinities on purpose, which that would take for findings.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

_FRAMES: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
CAN_SKIP_CODE = hasattr(_FRAMES, "set_code_exec_strategy")


def never_compiled(function: Function) -> Function:
    """The compiler would trace code of ours that runs between two graphs. PyTorch's wrapper against
    that imports the compiler, which takes seconds, and slows every call."""
    if CAN_SKIP_CODE:
        skip = _FRAMES._FrameAction.SKIP
        _FRAMES.set_code_exec_strategy(function.__code__, _FRAMES._FrameExecStrategy(skip, skip))
    return function


@contextlib.contextmanager
def hidden_from_sessions() -> Iterator[None]:
    if getattr(torch._C, "_len_torch_dispatch_stack", int)() == 0:
        yield
        return
    from torch.utils._python_dispatch import _pop_mode, _push_mode

    modes = [_pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())][::-1]
    others = [mode for mode in modes if not type(mode).__module__.startswith("firstdiff.")]
    for mode in others:
        _push_mode(mode)
    try:
        yield
    finally:
        for _ in others:
            _pop_mode()
        for mode in modes:
            _push_mode(mode)
