"""Notices when the program asks a process group to launch several collectives together."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import torch

from firstdiff.recording.collectives.judging import Collectives
from firstdiff.recording.intercept.wrapping import wrapped


@contextlib.contextmanager
def noticing_coalescing(collectives: Collectives) -> Iterator[None]:
    def call(has_begun: bool, method: Any, *args: Any, **kwargs: Any) -> Any:
        collectives.note_coalescing(False)  # The method may raise.
        result = method(*args, **kwargs)
        collectives.note_coalescing(has_begun)
        return result

    c10d = getattr(torch._C, "_distributed_c10d", None)  # Some builds lack torch.distributed.
    with contextlib.ExitStack() as stack:
        for kind in ("ProcessGroup", "Backend"):
            for method, has_begun in (("_start_coalescing", True), ("_end_coalescing", False)):
                owner = getattr(c10d, kind, None)
                stack.enter_context(wrapped(owner, method, functools.partial(call, has_begun)))
        yield
