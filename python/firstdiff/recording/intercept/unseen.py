"""Notices kernels that bypass PyTorch's dispatcher, so that the bundle can list them.

Kernels that are missed here are found by the memory that they change (capture/pytorch/dataflow.h).
"""

from __future__ import annotations

import contextlib
import re
from typing import Any, Iterator

import torch

from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.observer import Observer

_FUSED = re.compile(r"prim::(TensorExprGroup|(Cuda|oneDNN)?FusionGroup)")


@contextlib.contextmanager
def noticing_unseen_kernels(observer: Observer) -> Iterator[None]:
    def run_script(*args: Any, **kwargs: Any) -> Any:
        run, *operands = args
        result = run(*operands, **kwargs)
        if _FUSED.search(str(torch._C._last_executed_optimized_graph())):
            observer.list_unseen("fused code", "TorchScript runs kernels of its own", always=True)
        return result

    with contextlib.ExitStack() as stack:
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            stack.enter_context(wrapped(kind, "__call__", run_script))
        yield
