"""Recording through module hooks, for PyTorch 1.7 to 1.12, which have no usable dispatch mode.

Hooks see only the forward pass of modules. So the values are followed from module to module, and
whatever was computed unseen is listed as a layer that was not recorded, which makes the verdict
`incomplete`. Work before the outermost module and after it leaves no such trace.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from typing import Any, Iterator, Mapping

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules import module as modules

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.recording.intercept.module_calls import call_of, check_result
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.tensors.memory import storage_of

_UNSEEN = "module hooks cannot see"


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


class _KnownValues:
    """The values whose origin is known. A view shares its base's storage and version counter."""

    def __init__(self) -> None:
        self._writes: dict[int, tuple[int, StorageWeakRef]] = {}

    def add(self, value: Any) -> bool:
        """Returns whether all of its tensors were known already."""
        explained = True
        for tensor in _tensors(value):
            try:
                storage, writes = storage_of(tensor), tensor._version
            except (RuntimeError, NotImplementedError):  # Sparse, or made in inference mode.
                explained = False
                continue
            explained &= self._writes.get(storage._cdata, (None,))[0] == writes
            self._writes[storage._cdata] = (writes, StorageWeakRef(storage))
        return explained

    def drop_freed(self) -> None:
        self._writes = {key: known for key, known in self._writes.items() if not known[1].expired()}


class _Hooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._thread = threading.get_ident()
        self._known = _KnownValues()
        self._entered: list[tuple[torch.nn.Module, str]] = []  # With any reason for not recording.
        self._running: tuple[Call, list[Any]] | None = None
        self._layer = contextlib.ExitStack()
        self._saw_module = False
        self._missed: dict[str, str] = {}

    def enter(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if threading.get_ident() != self._thread:
            self._missed["threads"] = "modules ran on other threads"
            return
        if self._running is not None:  # A known module calls no other, so it must have raised.
            self._entered.pop()
            self._abandon()
        self._saw_module = True
        if not self._entered:
            self._known.drop_freed()
            # These are the caller's data, unless autograd shows that they were computed.
            self._known.add([x for x in _tensors(inputs) if x.grad_fn is None])
        if not self._known.add(inputs):
            self._recorder.list_unseen("input", f"{_UNSEEN} the functions that computed it")
        try:
            call = call_of(module, inputs)
        except UnsupportedError as error:
            self._entered.append((module, str(error)))
            return
        self._entered.append((module, ""))
        self._running = call, self._layer.enter_context(self._recorder.around(call))

    def leave(self, module: torch.nn.Module, _inputs: Any, output: Any) -> None:
        if threading.get_ident() != self._thread:
            return
        reason = "it began before the recording"
        # No hook is called for a module that raised.
        while self._entered:
            entered, why = self._entered.pop()
            if entered is module:
                reason = why
                break
        if reason:
            self._abandon()
        else:
            self._end(output)
        tensors = list(_tensors(output))
        explained = self._known.add(tensors) and bool(tensors)
        if reason and not explained:
            kind = type(module).__name__
            is_leaf = next(module.children(), None) is None
            what = f"into this {kind}: {reason}" if is_leaf else f"the functions that {kind} calls"
            self._recorder.list_unseen(kind, f"{_UNSEEN} {what}")
        for tensor in tensors:
            if tensor.grad_fn is not None:
                tensor.grad_fn.register_hook(self._note_backward)

    def finish(self, error: BaseException | None) -> None:
        self._abandon(error)
        if not self._saw_module:
            self._missed["functions"] = f"no module ran, and {_UNSEEN} anything else"
        for name, reason in self._missed.items():
            self._recorder.list_unseen(name, reason, always=True)

    def _note_backward(self, *_: Any) -> None:
        self._missed["backward"] = f"{_UNSEEN} the backward pass"

    def _end(self, output: Any) -> None:
        if self._running is None:
            return
        call, returned = self._running
        try:
            check_result(call, output)
        except UnsupportedError as error:
            self._abandon(error)
            return
        self._running = None
        returned.append(output)
        self._layer.close()

    def _abandon(self, error: BaseException | None = None) -> None:
        """Ends the current layer, if there is one, as if it had raised."""
        error = error or UnsupportedError("the module did not return")
        self._running = None
        self._layer.__exit__(type(error), error, error.__traceback__)


@contextlib.contextmanager
def recording_modules(recorder: Recorder) -> Iterator[None]:
    note = (
        f"PyTorch {torch.__version__} has no usable dispatch mode, so firstdiff fell back to "
        "module hooks: no backward pass is recorded, and no function that is called between modules"
    )
    recorder.notes.append(note)
    warnings.warn(note, stacklevel=1)
    hooks = _Hooks(recorder)
    handles = [
        modules.register_module_forward_pre_hook(hooks.enter),
        modules.register_module_forward_hook(hooks.leave),
    ]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()
        hooks.finish(sys.exc_info()[1])
