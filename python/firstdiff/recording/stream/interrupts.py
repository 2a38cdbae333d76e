"""Defers Ctrl-C and the script's signal handlers until an operator is completely recorded."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` makes each result an enum, slowly.
import signal
import threading
from typing import Any

# A handler of one of these may raise, which must reach the script and not break off a message.
_SIGNALS = [
    int(getattr(signal, f"SIG{it}")) for it in ("INT", "TERM", "HUP", "ALRM", "USR1", "USR2")
]
_USUAL_HANDLERS = [signal.default_int_handler]


def has_only_ctrl_c() -> bool:
    """Whether KeyboardInterrupt is all that a signal can raise."""
    return list(filter(callable, map(_signal.getsignal, _SIGNALS))) == _USUAL_HANDLERS


class InterruptsDeferred:
    """A second signal of the same kind is handled at once."""

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._pending: list[tuple[int, Any]] = []
        if threading.get_ident() == threading.main_thread().ident:
            for number in _SIGNALS:
                if callable(_signal.getsignal(number)):
                    self._handlers[number] = _signal.signal(number, self._put_off)

    def _put_off(self, number: int, frame: Any) -> None:
        self._pending.append((number, frame))
        if number in self._handlers:
            _signal.signal(number, self._handlers[number])

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        for number, frame in self._pending:
            self._handlers[number](number, frame)


def handler_of(number: int) -> Any:
    """As signal.getsignal, but a handler that is being deferred still counts."""
    handler = _signal.getsignal(number)
    while isinstance(getattr(handler, "__self__", None), InterruptsDeferred):
        handler = handler.__self__._handlers.get(number)
    return handler
