"""Notices values that reach Python without an operator, as when a tensor is printed.

The tensor may be freed next, so this is the last chance to find a write that was not recorded.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import torch
from torch.utils._mode_utils import no_dispatch

from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.recorder import Recorder

_READERS = {"__repr__": "print", "__reduce_ex__": "save", "tolist": "tolist", "numpy": "numpy"}


@contextlib.contextmanager
def checking_reads(recorder: Recorder) -> Iterator[None]:
    def read(name: str, method: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_being_compiled() and type(tensor) in (torch.Tensor, torch.nn.Parameter):
            with no_dispatch():
                recorder.check_read([tensor], name)
        return method(tensor, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        for method, name in _READERS.items():
            stack.enter_context(wrapped(torch.Tensor, method, functools.partial(read, name)))
        yield
