"""Notices when the program takes a tensor's values to Python or to the host."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Iterator

import torch

from firstdiff.recording.intercept.wrapping import replaced
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.recording.stream.script_line import is_called_only_through
from firstdiff.runtime.compiler import never_compiled

_WAYS = {
    "item": "item",
    "__bool__": "bool",
    "__int__": "int",
    "__index__": "int",
    "__float__": "float",
    "tolist": "tolist",
    "numpy": "numpy",
    "cpu": "cpu",
    "__repr__": "print",
    "__reduce_ex__": "save",
}
# These only pass the program's own call on. Any other part of PyTorch or of firstdiff reads for
# ends of its own, as an optimiser reads its count of steps.
_MESSENGERS = frozenset(
    [
        __name__,
        "firstdiff.calls.kinds",
        "firstdiff.recording.intercept.custom_kernels",
        "firstdiff.recording.intercept.dispatch",
        "firstdiff.recording.intercept.recording_mode",
        "torch._compile",
        "torch._dynamo.eval_frame",
        "torch._ops",
        "torch._tensor",
        "torch.overrides",
        "torch.serialization",
        "torch.utils._device",
    ]
)


class _Reader:
    """Stands for a method on plain tensors only. The class goes on giving PyTorch's own method,
    since subclasses such as a lazy module's parameters know that by its identity."""

    def __init__(self, recorder: Recorder, way: str, method: Any) -> None:
        self._recorder, self._way, self._method = recorder, way, method

    @never_compiled
    def __get__(self, tensor: Any, owner: type | None = None) -> Any:
        bound = self._method.__get__(tensor, owner)
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or is_being_compiled():
            return bound
        return functools.partial(self._read, tensor, bound)

    @never_compiled
    def _read(self, tensor: torch.Tensor, bound: Any, *args: Any, **kwargs: Any) -> Any:
        if is_called_only_through(_MESSENGERS):
            self._recorder.note_taken("read", [(self._way, tensor)])
        return bound(*args, **kwargs)


@contextlib.contextmanager
def noting_reads(recorder: Recorder) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, way in _WAYS.items():
            reader = _Reader(recorder, way, inspect.getattr_static(torch.Tensor, name))
            stack.enter_context(replaced(torch.Tensor, name, reader))
        yield


def note_copy(recorder: Recorder, source: Any, copy: torch.Tensor) -> None:
    """A copy from a GPU to the host is a read of its source. Reading the copy then adds nothing, so
    that a run on a GPU has the same results as one on the CPU."""
    leaves_gpu = getattr(source, "is_cuda", False) and not copy.is_cuda
    if leaves_gpu and is_called_only_through(_MESSENGERS):
        recorder.note_taken("read", [("cpu", source)])
        recorder.note_taken("read", [("cpu", copy)], is_copy=True)
