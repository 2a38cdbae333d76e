"""The core's session, and the process that writes its bundle even if this process dies.

Nothing here imports PyTorch.
"""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
from typing import Iterator, NamedTuple

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import Error, error_text
from firstdiff.base.program import find_program
from firstdiff.base.rank import own_rank
from firstdiff.core.session import CoreSession
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.death_notice import delaying_death


class Written(NamedTuple):
    verdict: str
    report: str
    summary: Message  # "first_divergence", "first_nan" and "passes".


class Connection:
    """Raises Error if the bundle cannot be started. Later errors only end the recording."""

    def __init__(self, opening: Message, children: ChildrenNotice, is_brief: bool = False) -> None:
        """A brief one leaves the handlers of signals as they are."""
        self._children = children
        self._final_reply: Message | None = None
        self._error_text = ""
        self.keeps_digests = opening.get("keep") == "digest"
        self.notes: list[str] = []  # For the bundle.
        program = find_program()
        notices, their_notices = socket.socketpair()
        self._socket, theirs = socket.socketpair()
        self._channel = Channel(self._socket)
        with contextlib.ExitStack() as cleanup, theirs, their_notices, notices:
            cleanup.callback(self._channel.close)
            self.session = CoreSession(opening, self._socket.fileno())
            cleanup.callback(self.session.close)
            inherited = {
                "death_notice": their_notices.fileno(),
                "shared_memory": self.session.shared_memory(),
            }
            if not is_brief:
                cleanup.enter_context(delaying_death(notices))
            try:
                # In a session of its own, it outlives Ctrl-C and finishes the bundle.
                self._process = subprocess.Popen(
                    [program, "--recorder"],
                    stdin=theirs.fileno(),
                    pass_fds=list(inherited.values()),
                    start_new_session=True,
                )
            except OSError as error:
                raise Error(f"cannot start {program}: {error.strerror}") from None
            self._cleanup = cleanup.pop_all()
        with self.ending_on_error():
            self._channel.send({"opening": {**opening, **inherited}})
            self._receive_reply()
        if self._final_reply is not None:
            raise Error(self._final_reply["error"])

    def is_open(self) -> bool:
        return self._final_reply is None and not self._children.is_forked()

    def _receive_reply(self) -> None:
        """Raises EOFError if the other side has ended the recording, as on a full disk."""
        reply = self._channel.receive()
        if reply["error"] or reply["verdict"]:
            self._final_reply = reply
            raise EOFError

    @contextlib.contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """An error in the block ends the recording, which keeps its layers. The script goes on."""
        try:
            yield
        except BaseException as error:
            self.end_after(error)

    def end_after(self, error: BaseException) -> None:
        """Raises the error again if it is one such as KeyboardInterrupt."""
        if isinstance(error, Exception) and not isinstance(error, (ConnectionError, EOFError)):
            self._error_text = f"firstdiff stopped recording after {error_text(error)}\n"
        self._disconnect()
        if not isinstance(error, Exception):
            raise error

    def list_missing(self, naming: bytes, call: str, failure: Message) -> None:
        """Adds a layer for work that was not recorded, which makes the verdict `incomplete`."""
        if self.is_open():
            with self.ending_on_error():
                self.session.begin(json.dumps({"call": call}).encode(), naming, b"")
                self.session.notice({"failure": failure})

    def list_unseen(self, name: str, what: str, reason: str) -> None:
        """The same for work that has no place in the script."""
        self.list_missing(
            name.encode(errors="replace"),
            f"unseen::{what}",
            {"reason": f"it was not recorded: {reason}"},
        )

    def close(self, is_cut_short: bool) -> Written:
        """Raises Error if there is no bundle."""
        if self.is_open():
            with self.ending_on_error():
                closing = {"notes": self.notes, "rank": own_rank(), "cut_short": is_cut_short}
                self.session.notice({**closing, "is_last": True})
        reply = self._disconnect()
        if reply["error"]:
            raise Error(self._error_text + reply["error"])
        return Written(
            reply["verdict"],
            self._error_text + reply["report"],
            json.loads(reply["summary"] or "{}"),
        )

    def _disconnect(self) -> Message:
        """Waits until the other side has finished the bundle, and returns its final reply."""
        if self._final_reply is None:
            with contextlib.suppress(Exception):
                self._socket.shutdown(socket.SHUT_WR)
            self.session.close()  # It frees GPU memory while the bundle is finished.
            with contextlib.suppress(Exception):
                while True:
                    self._receive_reply()
        if self._final_reply is None:
            self._final_reply = {"error": "the firstdiff process ended without a report"}
        self._cleanup.close()
        self._process.wait()
        return self._final_reply
