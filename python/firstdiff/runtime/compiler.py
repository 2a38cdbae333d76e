"""Keeps firstdiff's own code from torch.compile."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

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
