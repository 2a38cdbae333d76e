"""Entering and leaving a dispatch mode while the script has modes of its own."""

from __future__ import annotations

import contextlib
import sys
import traceback
from typing import Any, Iterator

import torch
from torch.utils import _python_dispatch

from firstdiff.runtime.compiler import never_compiled

_DYNAMO = "torch._dynamo.eval_frame"


def mode_count() -> int:
    return len(_python_dispatch._get_current_dispatch_mode_stack())


@contextlib.contextmanager
def _without_modes_above(count: int) -> Iterator[None]:
    above = [_python_dispatch._pop_mode() for _ in range(mode_count() - count)]
    try:
        yield
    finally:
        for mode in reversed(above):
            _python_dispatch._push_mode(mode)


def _outlast_compiled_calls() -> None:
    """A step may begin within a compiled function. As that returns, recent releases put back the
    dispatch keys that it began with, which say whether there is any mode. So they are set again."""
    callers = [
        frame
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_code.co_name == "compile_wrapper" and frame.f_globals["__name__"] == _DYNAMO
    ]
    if not callers:
        return
    dynamo: Any = sys.modules[_DYNAMO]
    last_step = dynamo._maybe_set_eval_frame

    @never_compiled
    def with_keys(callback: Any) -> Any:
        if sys._getframe(1) in callers:
            for key in (torch._C.DispatchKey.Python, torch._C.DispatchKey.PythonTLSSnapshot):
                torch._C._dispatch_tls_set_dispatch_key_included(key, mode_count() > 0)
        if callers and sys._getframe(1) is callers[-1]:
            dynamo._maybe_set_eval_frame = last_step
            callers.clear()
        return last_step(callback)

    dynamo._maybe_set_eval_frame = with_keys


@contextlib.contextmanager
def entered_above(mode: Any, count: int) -> Iterator[None]:
    """Puts the mode above the first `count` modes, and so beneath any that the script has entered
    since then, and will leave in their own time."""
    with _without_modes_above(count):
        mode.__enter__()
    _outlast_compiled_calls()
    try:
        yield
    finally:
        modes = _python_dispatch._get_current_dispatch_mode_stack()
        if mode in modes:  # The thread of a forked child may never have had it.
            with _without_modes_above(modes.index(mode) + 1):
                mode.__exit__(None, None, None)
            _outlast_compiled_calls()
