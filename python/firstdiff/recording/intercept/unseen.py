"""Notices kernels that bypass PyTorch's dispatcher, so that the bundle can list them.

Kernels that are missed here are found by the memory that they change (capture/pytorch/dataflow.h).
"""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any, ContextManager, Iterator

import torch

from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.observer import Observer

CUDA_GRAPH = ("CUDA graph", "a CUDA graph runs its kernels without PyTorch's operators")
_FUSED = re.compile(r"prim::(TensorExprGroup|(Cuda|oneDNN)?FusionGroup)")
_COMPILED = "torch.compile runs kernels of its own"


def _noticing_compiled_code(observer: Observer, frames: Any) -> ContextManager[None]:
    def choose_callback(choose: Any, wanted: Any) -> Any:
        """Every call of a compiled function comes here. None means that it runs eagerly."""
        callback = choose(wanted)
        if callback is not None and not torch._dynamo.config.disable:
            observer.list_unseen("compiled code", _COMPILED, always=True)
        return callback

    return wrapped(frames, "_callback_from_stance", choose_callback)


@contextlib.contextmanager
def noticing_unseen_kernels(observer: Observer) -> Iterator[None]:
    def replay_graph(replay: Any, graph: Any) -> Any:
        observer.list_unseen(*CUDA_GRAPH, always=True)
        return replay(graph)

    def begin_capture(begin: Any, *args: Any, **kwargs: Any) -> Any:
        observer.note_capture(True)
        try:
            return begin(*args, **kwargs)
        except BaseException:
            observer.note_capture(False)
            raise

    def end_capture(end: Any, graph: Any) -> Any:
        try:
            return end(graph)
        finally:
            observer.note_capture(False)

    def run_script(*args: Any, **kwargs: Any) -> Any:
        run, *operands = args
        result = run(*operands, **kwargs)
        if _FUSED.search(str(torch._C._last_executed_optimized_graph())):
            observer.list_unseen("fused code", "TorchScript runs kernels of its own", always=True)
        return result

    with contextlib.ExitStack() as stack:
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            stack.enter_context(wrapped(kind, "__call__", run_script))
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "replay", replay_graph))
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "capture_begin", begin_capture))
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "capture_end", end_capture))
        noticing = functools.partial(_noticing_compiled_code, observer)
        stack.enter_context(once_imported("torch._dynamo.eval_frame", noticing))
        yield
