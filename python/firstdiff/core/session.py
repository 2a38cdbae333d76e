"""The core's Session (capture/live/session.h), which takes one call at a time."""

from __future__ import annotations

import ctypes
import json
import os
from typing import NamedTuple

from firstdiff.base.channel import Message
from firstdiff.base.verdicts import VERDICTS, is_at_least
from firstdiff.core.library import checked, last_text, library

_STORAGE_BYTES = 7 * 8  # Of a LiveStorage.

_sockets: set[int] = set()


def _disconnect_fork() -> None:
    """A forked copy of a socket, as in a data loader, would hide this process's death."""
    while _sockets:
        os.close(_sockets.pop())


os.register_at_fork(after_in_child=_disconnect_fork)


class Outcome(NamedTuple):
    verdict: str
    has_nonfinite: bool  # It made a NaN or an infinity.
    note: str  # Why it was not judged.

    @property
    def is_fault(self) -> bool:
        return is_at_least(self.verdict, "precision")


class CoreSession:
    """With a socket it records each call, and without one it only judges. Once it is closed, its
    methods raise ConnectionError."""

    def __init__(self, options: Message, socket: int | None = None) -> None:
        self._library = library()
        self._socket = -1 if socket is None else os.dup(socket)
        handle = ctypes.c_void_p()
        text = json.dumps({**options, "socket": self._socket}).encode()
        checked(self._library.firstdiff_open(text, ctypes.byref(handle)))
        self._handle: int | None = handle.value
        if socket is not None:
            _sockets.add(self._socket)

    def _open_handle(self) -> int:
        if self._handle is None:
            raise ConnectionError
        return self._handle

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            _sockets.discard(self._socket)
            self._library.firstdiff_close(handle)

    def shared_memory(self) -> int:
        return checked(self._library.firstdiff_shared_memory(self._open_handle()))

    def begin(self, text: bytes, naming: bytes, storages: bytes) -> None:
        count = len(storages) // _STORAGE_BYTES
        begin = self._library.firstdiff_begin
        checked(begin(self._open_handle(), text, naming, len(naming), storages, count))

    def begin_routine(self, text: bytes, naming: bytes, storages: bytes) -> bool:
        """Returns whether it has copied the operands. If not, the call has not begun."""
        count = len(storages) // _STORAGE_BYTES
        begin = self._library.firstdiff_begin_routine
        return checked(begin(self._open_handle(), text, naming, len(naming), storages, count)) > 0

    def look(self, text: bytes, naming: bytes, storages: bytes) -> None:
        count = len(storages) // _STORAGE_BYTES
        look = self._library.firstdiff_look
        checked(look(self._open_handle(), text, naming, len(naming), storages, count))

    def changed_inputs(self, count: int) -> list[int]:
        """The positions of those of the call's `count` inputs that differ from their copies."""
        flags = ctypes.create_string_buffer(count + 1)
        checked(self._library.firstdiff_changed_inputs(self._open_handle(), flags, count))
        return [i for i, flag in enumerate(flags.raw) if flag]

    def hand_over(self, text: bytes, storages: bytes) -> bool:
        """Returns whether the core will do the rest. If not, end() comes next."""
        count = len(storages) // _STORAGE_BYTES
        return (
            checked(self._library.firstdiff_hand_over(self._open_handle(), text, storages, count))
            > 0
        )

    def end(self, text: bytes, storages: bytes) -> bool:
        """Returns whether the call needs a reference from Python."""
        count = len(storages) // _STORAGE_BYTES
        return bool(
            checked(self._library.firstdiff_end(self._open_handle(), text, storages, count))
        )

    def start_reference(self, socket: int) -> None:
        """The core closes the socket."""
        checked(self._library.firstdiff_start_reference(self._open_handle(), socket))

    def finish(self) -> Outcome:
        status = checked(self._library.firstdiff_finish(self._open_handle()))
        verdict = VERDICTS[status >> 1]
        note = last_text() if verdict == "incomplete" else ""
        return Outcome(verdict, bool(status & 1), note)

    def drop_call(self) -> None:
        checked(self._library.firstdiff_drop_call(self._open_handle()))

    def adopt(self, judge: CoreSession) -> None:
        checked(self._library.firstdiff_adopt(self._open_handle(), judge._open_handle()))

    def wait_before_exit(self) -> None:
        """Gives the routine calls a second. It may be called beside any method but close()."""
        checked(self._library.firstdiff_wait_before_exit(self._open_handle()))

    def step_back(self) -> bool:
        """Gives its GPU memory to the script. Returns whether it had any."""
        return checked(self._library.firstdiff_step_back(self._open_handle())) > 0

    def notice(self, notice: Message) -> None:
        checked(self._library.firstdiff_notice(self._open_handle(), json.dumps(notice).encode()))
