"""Messages to and from the firstdiff program: JSON, followed by any raw bytes that it announces.

capture/pytorch/messages.h lists their keys.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import struct
import weakref
from typing import Any, Dict

Message = Dict[str, Any]

_LENGTH = struct.Struct("<Q")
_CLOSED_IN_FORKS: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_in_fork() -> None:
    for connection in list(_CLOSED_IN_FORKS):
        connection.close()


os.register_at_fork(after_in_child=_close_in_fork)


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


class Channel:
    """Raises EOFError or OSError once the other side has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        # A forked copy, as in a data loader, would hide this process's death from the other side.
        _CLOSED_IN_FORKS.add(connection)

    def send(self, message: Message) -> None:
        text = json.dumps(message, allow_nan=False).encode()
        self._connection.sendall(_LENGTH.pack(len(text)) + text, socket.MSG_NOSIGNAL)

    def receive(self) -> Message:
        header = bytearray(_LENGTH.size)
        self._fill(memoryview(header))
        text = bytearray(_LENGTH.unpack(header)[0])
        self._fill(memoryview(text))
        message: Message = json.loads(text)
        return message

    def send_memory(self, address: int, size: int) -> None:
        if size > 0:
            self._connection.sendall(_memory(address, size))

    def receive_memory(self, address: int, size: int) -> None:
        if size > 0:
            self._fill(_memory(address, size))

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()

    def _fill(self, space: memoryview) -> None:
        while space:
            count = self._connection.recv_into(space)
            if count == 0:
                raise EOFError
            space = space[count:]
