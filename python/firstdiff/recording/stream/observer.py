"""What the hooks and wrappers in PyTorch report to: a recorder or a watcher."""

from __future__ import annotations

import abc
import functools
import threading
from typing import Any, Callable, Iterable

from firstdiff.base.threads import THIS_THREAD
from firstdiff.calls.call import Call
from firstdiff.custom.observation import Kept
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.recording.stream.places import Places


class _Procedure(threading.local):
    is_running = False


class Observer(abc.ABC):
    keeps_operands = False  # Whether every call's operands go into a bundle.

    def __init__(self, places: Places, notes: list[str]) -> None:
        self.places = places
        self.notes = notes
        self._lock = threading.RLock()  # Autograd has a thread for each device.
        self._running_on: int | None = None  # The thread of the operator that holds the lock.
        self._procedure = _Procedure()
        # While a CUDA graph is captured, this gives what takes a procedure that is part of it.
        self.divert: Callable[[Call], Any] | None = None

    def is_within_operator(self) -> bool:
        """What an operator does, such as launching a Triton kernel, is part of its layer."""
        return (
            self._running_on == threading.get_ident()
            or self._procedure.is_running
            or THIS_THREAD.is_referee
        )

    def is_judging(self) -> bool:
        """Whether the call that this thread is running will go to the referee."""
        return self._running_on == threading.get_ident()

    def run_procedure(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        """As run(), for a call with a body. Its operators and kernels are part of its layer."""
        if self.is_within_operator() or not self.is_live():
            return function()
        with hidden_from_sessions():
            run = (self.divert and self.divert(call)) or self._run_procedure
            return run(call, functools.partial(self.run_within_layer, function), random)

    def run_within_layer(self, function: Callable[[], Any]) -> Any:
        """What function() does is accounted for elsewhere, and makes no layer of its own."""
        was_running, self._procedure.is_running = self._procedure.is_running, True
        try:
            with hidden_from_sessions():
                return function()
        finally:
            self._procedure.is_running = was_running

    @abc.abstractmethod
    def _run_procedure(self, call: Call, function: Callable[[], Any], random: bool) -> Any: ...

    @abc.abstractmethod
    def is_live(self) -> bool:
        """False once it has ended, and in a forked child."""

    @abc.abstractmethod
    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        """Judges function(), which makes the call, and returns what that returns."""

    @abc.abstractmethod
    def note_suspect(self, kept: Callable[[], Kept | None]) -> Callable[[str], None]:
        """The latest layer has elements that are a fault if the program uses them. It becomes
        `wrong` when the returned function is given a sentence on that use."""

    @abc.abstractmethod
    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        """Lists work that was not judged. With `always`, include= and exclude= do not apply."""

    @abc.abstractmethod
    def note_capture(self, is_capturing: bool) -> None:
        """While a CUDA graph is captured, no other thread of ours may use the GPU."""

    @abc.abstractmethod
    def stop_watching(self, values: Iterable[Any]) -> None:
        """Marks tensors whose memory may be written at any time, as in a CUDA graph's pool."""

    @abc.abstractmethod
    def expect_change(self, values: Iterable[Any]) -> None:
        """Marks tensors that may be written by work that is left out, or is already listed."""
