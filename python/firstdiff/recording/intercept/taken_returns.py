"""Notices what the model returns."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from typing import Any, Iterator, Sequence

import torch

from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled, running_node
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.recording.stream.results import named_tensors
from firstdiff.runtime.compiler import never_compiled

_COMPILED_CALL = "_compiled_call_impl"  # Module.compile() sets it.


class _Thread(threading.local):
    is_in_compiled_module = False


class _Returns:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._names = recorder, recorder.places.names
        self._thread = _Thread()
        self._compiled: list[weakref.ref[torch.nn.Module]] = []

    def of_module(self, module: torch.nn.Module, returned: Any) -> None:
        if self._names.has_left_model(module):
            self._recorder.note_taken("returned", named_tensors(returned))

    def of_graph(self, operands: Sequence[Any], returned: Sequence[Any]) -> None:
        """A compiled function calls no hooks, and what it makes of its last graph's results cannot
        be seen. Outside any module, those results stand for what it returns."""
        names = self._names
        if names.entered.stack or self._thread.is_in_compiled_module or running_node() is not None:
            return
        parameters = (it for it in operands if isinstance(it, torch.nn.Parameter))
        if names.steps.given is None or any(map(names.of_tensor, parameters)):
            value = returned[0] if len(returned) == 1 else returned
            self._recorder.note_taken("returned", named_tensors(value))

    def follow(self, module: torch.nn.Module | None) -> None:
        """Module.compile() compiles the module's hooks away."""
        call = getattr(module, _COMPILED_CALL, None)
        if module is not None and call is not None:
            setattr(module, _COMPILED_CALL, functools.partial(self._call, module, call))
            self._compiled.append(weakref.ref(module))

    @never_compiled
    def _call(*given: Any, **kwargs: Any) -> Any:
        self, module, call, *args = given  # The model's own keywords may have any name.
        if is_being_compiled():
            return call(*args, **kwargs)
        thread = self._thread
        was_in, thread.is_in_compiled_module = thread.is_in_compiled_module, True
        try:
            returned = call(*args, **kwargs)
        finally:
            thread.is_in_compiled_module = was_in
        if not was_in:
            self.of_module(module, returned)
        return returned

    def stop(self) -> None:
        self._names.on_return = self._names.on_compiled_return = None
        for module in (reference() for reference in self._compiled):
            call = getattr(module, _COMPILED_CALL, None)
            if isinstance(call, functools.partial) and call.func == self._call:
                setattr(module, _COMPILED_CALL, call.args[1])


@contextlib.contextmanager
def noting_returns(recorder: Recorder) -> Iterator[None]:
    def compile_module(method: Any, module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        method(module, *args, **kwargs)
        returns.follow(module)

    returns, names = _Returns(recorder), recorder.places.names
    names.on_return, names.on_compiled_return = returns.of_module, returns.of_graph
    returns.follow(names.steps.given)
    try:
        with wrapped(torch.nn.Module, "compile", compile_module):
            yield
    finally:
        returns.stop()
