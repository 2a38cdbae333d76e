"""The firstdiff process that stores a recording. It writes the bundle even if this one dies.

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
from firstdiff.recording.stream.death_notice import giving_notice


class Connection:
    """Raises Error if the bundle cannot be begun. Later trouble only ends the recording."""

    def __init__(self, opening: Message) -> None:
        self._process_id = os.getpid()
        self._last_word: Message | None = None
        self._trouble = ""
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
                self._cleanup.enter_context(giving_notice(notices))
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
        with self.talking():
            self.channel.send({"opening": {**opening, "death_notice": notice_descriptor}})
            self.welcome = self.reply()
        if self._last_word is not None:
            raise Error(self._last_word["error"])

    def is_open(self) -> bool:
        return self._last_word is None and not self.is_forked()

    def is_forked(self) -> bool:
        """Whether this is a child of the process that is recorded, such as a data loader's."""
        return os.getpid() != self._process_id

    def reply(self) -> Message:
        """Raises EOFError if the other side has ended the recording, as on a full disk."""
        reply = self.channel.receive()
        if reply["error"] or reply["verdict"]:
            self._last_word = reply
            raise EOFError
        return reply

    @contextlib.contextmanager
    def talking(self) -> Iterator[None]:
        """An error in the block ends the recording, with what it has, and the script goes on."""
        try:
            yield
        except (ConnectionError, EOFError):
            self._hang_up()
        except Exception as error:
            self._trouble = f"firstdiff stopped recording after {error_text(error)}\n"
            self._hang_up()
        except BaseException:
            self._hang_up()
            raise

    def list_missing(self, name: str, what: str, reason: str) -> None:
        """Adds a layer for work that was not recorded, which makes the verdict `incomplete`."""
        if self.is_open():
            with self.talking():
                begin = {"name": name, "call": f"unseen::{what}", "refusal": reason}
                self.channel.send({"begin": begin, "end": {}})
                self.reply()

    def note_work_in_child(self) -> None:
        """A forked child may call this too."""
        self._child_worked[0] = 1

    def close(self, is_cut_short: bool) -> tuple[str, str]:
        """The verdict and the report. Raises Error if there is no bundle."""
        if self._child_worked[0]:
            self.list_missing("child process", "child process", "it ran in another process")
        if self.is_open():
            with self.talking():
                self.channel.send({"closing": {"notes": self.notes, "cut_short": is_cut_short}})
                self.reply()
        last_word = self._hang_up()
        if last_word["error"]:
            raise Error(self._trouble + last_word["error"])
        return last_word["verdict"], self._trouble + last_word["report"]

    def _hang_up(self) -> Message:
        """Waits until the other side has finished the bundle, and gives its last word."""
        if self._last_word is None:
            # A conversation that broke off may have left anything in the socket.
            with contextlib.suppress(Exception):
                self._socket.shutdown(socket.SHUT_WR)
            with contextlib.suppress(Exception):
                while True:
                    self.reply()
        if self._last_word is None:
            self._last_word = {"error": "the firstdiff process ended without a report"}
        self._cleanup.close()
        self._process.wait()
        return self._last_word
