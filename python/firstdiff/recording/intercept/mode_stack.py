"""Entering and leaving a dispatch mode while the script has modes of its own."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from torch.utils import _python_dispatch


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


@contextlib.contextmanager
def entered_above(mode: Any, count: int) -> Iterator[None]:
    """Puts the mode above the first `count` modes, and so beneath any that the script has entered
    since then, and will leave in their own time."""
    with _without_modes_above(count):
        mode.__enter__()
    try:
        yield
    finally:
        modes = _python_dispatch._get_current_dispatch_mode_stack()
        if mode in modes:  # The thread of a forked child may never have had it.
            with _without_modes_above(modes.index(mode) + 1):
                mode.__exit__(None, None, None)
