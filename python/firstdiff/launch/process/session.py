"""One process's `record` or `watch`, whose results go to the collector."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
from typing import Any

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import Error, error_text
from firstdiff.base.rank import own_rank
from firstdiff.launch.plan.plan import Plan
from firstdiff.launch.process.sigterm import BeforeSigterm
from firstdiff.recording.session.recording import Recording
from firstdiff.recording.session.watch import Watch

SESSIONS: dict[str, Any] = {"record": Recording, "watch": Watch}


class ProcessSession:
    """No error of its own reaches the program."""

    @classmethod
    def begin(cls, plan: Plan) -> ProcessSession | None:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(True)  # The program may have set a default timeout.
        channel = Channel(connection)
        try:
            connection.connect(f"\0{plan.address}")
            channel.send({"pid": os.getpid(), "rank": own_rank()})
            files = channel.receive()
        except (OSError, EOFError):
            channel.close()
            reason = "the firstdiff command has ended, or cannot be reached from here"
            print(f"firstdiff: process {os.getpid()} is left out: {reason}", file=sys.stderr)
            return None
        try:
            return cls(plan, channel, files)
        except Exception as error:
            is_ours = isinstance(error, Error)
            with contextlib.suppress(OSError):
                channel.send({"failure": str(error) if is_ours else error_text(error)})
            channel.close()
            return None

    def __init__(self, plan: Plan, channel: Channel, files: Message) -> None:
        if threading.current_thread() is not threading.main_thread():
            raise Error("PyTorch was first imported on another thread")
        self._channel = channel
        self._is_watch = plan.command == "watch"
        self._has_selection = bool(plan.options["include"] or plan.options["exclude"])
        self._is_ending = False
        self._sending = threading.RLock()
        self._thread = threading.get_ident()
        self._sigterm: BeforeSigterm | None = None
        begin = SESSIONS[plan.command]
        self._session: Any = begin(**files, **plan.options, force=True, quiet=True)
        self._session.follows_children = True
        if self._is_watch:
            self._session.on_finding = lambda: self._report(is_final=False)
            # A recording holds SIGTERM back by itself, and its bundle says all that it found.
            self._sigterm = BeforeSigterm(lambda: self._report(is_final=True))
        else:
            self._session.on_work = lambda: self._send({"has_worked": True})
            self._session.on_closed = lambda: self._report(is_final=True)
        self._session.__enter__()
        self._send({"has_worked": False})

    def end(self, error: BaseException | None) -> None:
        self._is_ending = True
        # Only its own thread can leave a session, and any thread may call os._exit.
        if threading.get_ident() == self._thread:
            kind, traceback = (None, None) if error is None else (type(error), error.__traceback__)
            self._session.__exit__(kind, error, traceback)
        if self._is_watch:
            self._report(is_final=True)

    def send_rank(self) -> None:
        self._send({"rank": own_rank()})

    def detach(self) -> None:
        """For a forked child."""
        if self._sigterm is not None:
            self._sigterm.forget()
        self._session.detach()

    def _report(self, is_final: bool) -> None:
        if self._is_watch and is_final:
            self._session.settle()
        summary = self._session.summary()
        message = {"summary": summary, "is_final": is_final}
        if self._is_watch:
            # With a selection, even an idle process lists the modules that it has not called.
            unseen = not self._has_selection and summary["coverage"]["not_judged"]
            has_worked = bool(summary["coverage"]["calls"] or unseen)
            self._send({**message, "text": self._session.finding_text, "has_worked": has_worked})
        else:
            self._send({**message, "text": self._session.report, "is_early": not self._is_ending})

    def _send(self, message: Message) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._channel.send(message)
            if message.get("is_final"):
                self._channel.close()
