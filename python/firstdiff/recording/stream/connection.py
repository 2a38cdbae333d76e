"""The connection to the firstdiff process, which finishes the bundle even if this process dies.

Nothing here imports PyTorch.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
import subprocess
from typing import Iterator

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import Error, error_text
from firstdiff.base.program import find_program
from firstdiff.recording.stream.death_notice import delaying_death


class Connection:
    """Raises Error if the bundle cannot be started. Later errors only end the recording."""

    def __init__(self, opening: Message) -> None:
        self._process_id = os.getpid()
        self._final_reply: Message | None = None
        self._error_text = ""
        self.notes: list[str] = []  # For the bundle.
        self._child_worked = mmap.mmap(-1, 1)
        self._cleanup = contextlib.ExitStack()
        program = find_program()
        notices, their_notices = socket.socketpair()
        notice_descriptor = their_notices.fileno()
        self._socket, theirs = socket.socketpair()
        self.channel = Channel(self._socket)
        self._cleanup.callback(self.channel.close)
        try:
            with theirs, their_notices, notices:
                self._cleanup.enter_context(delaying_death(notices))
                # In a session of its own, it outlives Ctrl-C and finishes the bundle.
                self._process = subprocess.Popen(
                    [program, "--recorder"],
                    stdin=theirs.fileno(),
                    pass_fds=[notice_descriptor],
                    start_new_session=True,
                )
        except OSError as error:
            self._cleanup.close()
            raise Error(f"cannot start {program}: {error.strerror}") from None
        with self.ending_on_error():
            self.channel.send({"opening": {**opening, "death_notice": notice_descriptor}})
            self.opening_reply = self.reply()
        if self._final_reply is not None:
            raise Error(self._final_reply["error"])

    def is_open(self) -> bool:
        return self._final_reply is None and not self.is_forked()

    def is_forked(self) -> bool:
        """Whether this is a child of the process that is recorded, such as a data loader's."""
        return os.getpid() != self._process_id

    def reply(self) -> Message:
        """Raises EOFError if the other side has ended the recording, as on a full disk."""
        reply = self.channel.receive()
        if reply["error"] or reply["verdict"]:
            self._final_reply = reply
            raise EOFError
        return reply

    @contextlib.contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """An error in the block ends the recording, which keeps its layers. The script goes on."""
        try:
            yield
        except (ConnectionError, EOFError):
            self._disconnect()
        except Exception as error:
            self._error_text = f"firstdiff stopped recording after {error_text(error)}\n"
            self._disconnect()
        except BaseException:
            self._disconnect()
            raise

    def list_missing(self, name: str, what: str, reason: str) -> None:
        """Adds a layer for work that was not recorded, which makes the verdict `incomplete`."""
        if self.is_open():
            with self.ending_on_error():
                begin = {"name": name, "call": f"unseen::{what}", "refusal": reason}
                self.channel.send({"begin": begin, "end": {}})
                self.reply()

    def note_work_in_child(self) -> None:
        """A forked child may call this too."""
        self._child_worked[0] = 1

    def close(self, is_cut_short: bool) -> tuple[str, str]:
        """Returns the verdict and the report. Raises Error if there is no bundle."""
        if self._child_worked[0]:
            self.list_missing("child process", "child process", "it ran in another process")
        if self.is_open():
            with self.ending_on_error():
                self.channel.send({"closing": {"notes": self.notes, "cut_short": is_cut_short}})
                self.reply()
        final_reply = self._disconnect()
        if final_reply["error"]:
            raise Error(self._error_text + final_reply["error"])
        return final_reply["verdict"], self._error_text + final_reply["report"]

    def _disconnect(self) -> Message:
        """Waits until the other side has finished the bundle, and returns its final reply."""
        if self._final_reply is None:
            # An interrupted exchange may have left part of a message in the socket.
            with contextlib.suppress(Exception):
                self._socket.shutdown(socket.SHUT_WR)
            with contextlib.suppress(Exception):
                while True:
                    self.reply()
        if self._final_reply is None:
            self._final_reply = {"error": "the firstdiff process ended without a report"}
        self._cleanup.close()
        self._process.wait()
        return self._final_reply
