"""Defers Ctrl-C and the script's signal handlers until an operator is completely recorded."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` makes each result an enum, slowly.
import contextlib
import signal
import threading
from typing import Any, Iterator

# A handler of one of these may raise, which must reach the script and not break off a message.
_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGALRM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """A second signal of the same kind is handled at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    found = {int(number): _signal.getsignal(number) for number in _SIGNALS}
    handlers = {number: handler for number, handler in found.items() if callable(handler)}
    pending: list[tuple[int, Any]] = []

    def put_off(number: int, frame: Any) -> None:
        _signal.signal(number, handlers[number])
        pending.append((number, frame))

    for caught in handlers:
        _signal.signal(caught, put_off)
    try:
        yield
    finally:
        for caught, handler in handlers.items():
            _signal.signal(caught, handler)
        for number, frame in pending:
            handlers[number](number, frame)
