"""Hides firstdiff's own operators from a session that lies around this one.

There is such a session when a program with its own `with` block runs below `firstdiff record` or
`watch`. The referee makes NaNs and infinities on purpose, which that would take for findings.
"""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch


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
