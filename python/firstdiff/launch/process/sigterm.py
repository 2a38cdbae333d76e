"""Lets a process report before SIGTERM ends it.

torchrun sends that signal to ranks that wait in a collective, where Python runs no handler. So a
thread waits for the signal too.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import signal
import time
from typing import Any, Callable

from firstdiff.recording.stream.interrupts import handler_of

_SECONDS_FOR_MAIN_THREAD = 1.0
_SECONDS_FOR_REPORT = 3.0


def _die() -> None:
    ctypes.CDLL(None).signal(signal.SIGTERM, None)  # Only the main thread may use signal.signal.
    os.kill(os.getpid(), signal.SIGTERM)


def _die_later() -> None:
    time.sleep(_SECONDS_FOR_REPORT)
    _die()


class BeforeSigterm:
    """A handler that the program has set, or sets later, takes precedence."""

    def __init__(self, report: Callable[[], None]) -> None:
        self._report = report
        self._reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._handle)
            former = signal.set_wakeup_fd(self._writing)
            if former != -1:
                signal.set_wakeup_fd(former)
            # Unlike a threading.Thread, this is hidden from the program and from the session.
            _thread.start_new_thread(self._wait, ())

    def forget(self) -> None:
        """For a forked child, which has the handler but not the thread."""
        if self._is_in_charge():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        former = signal.set_wakeup_fd(-1)
        if former != self._writing:
            signal.set_wakeup_fd(former)
        os.close(self._reading)
        os.close(self._writing)

    def _is_in_charge(self) -> bool:
        """The program's own handler may call the one that it has replaced."""
        return bool(handler_of(signal.SIGTERM) == self._handle)

    def _wait(self) -> None:
        with contextlib.suppress(OSError):
            for numbers in iter(lambda: os.read(self._reading, 64), b""):
                if signal.SIGTERM in numbers and self._is_in_charge():
                    time.sleep(_SECONDS_FOR_MAIN_THREAD)
                    self._handle()

    def _handle(self, *_: Any) -> None:
        if self._is_in_charge():
            try:
                _thread.start_new_thread(_die_later, ())  # The report may wait for a stuck GPU.
                self._report()
            finally:
                _die()
