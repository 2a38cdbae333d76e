"""Listens to the program's processes, and puts their bundles in place as they appear."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import sys
import time
from functools import partial

from firstdiff.base.channel import Channel, Message
from firstdiff.launch.command.descendants import Descendants
from firstdiff.launch.plan.plan import Plan
from firstdiff.launch.results.bundles import arrange, take_new_bundle
from firstdiff.launch.results.places import Places
from firstdiff.launch.results.process import Process
from firstdiff.launch.results.report import row

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_FOR_STRAGGLERS = 5.0
_CREDENTIALS = struct.Struct("iII")  # The process, the user and the group.


def say(text: str) -> None:
    """The terminal may be gone, and the bundles must be put in place all the same."""
    with contextlib.suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


class Collector:
    def __init__(self, plan: Plan, places: Places, listener: socket.socket, launcher: int) -> None:
        self._plan, self._places, self._listener = plan, places, listener
        self.processes: list[Process] = []
        self.descendants = Descendants(launcher)
        self._next_look = 0.0
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ, self._accept)

    def collect(self, launcher: Channel) -> Message | None:
        """Returns what the launcher says when the program has ended, or None if it was killed."""
        endings: list[Message | None] = []

        def hear_launcher() -> None:
            self._selector.unregister(launcher)
            endings.append(_next_message(launcher))

        self._selector.register(launcher, selectors.EVENT_READ, hear_launcher)
        while not endings:
            self._serve(_SECONDS_BETWEEN_LOOKS)
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while len(self._selector.get_map()) > 1 and time.monotonic() < deadline:
            self._serve(_SECONDS_BETWEEN_LOOKS)
        self._listener.close()
        while self.descendants.is_recorder_running(
            {it.pid for it in self.processes if it.has_ended}
        ):
            time.sleep(0.02)
        self.place_bundles()
        return endings[0]

    def place_bundles(self, have_findings_changed: bool = False) -> None:
        try:
            if any([take_new_bundle(it) for it in self.processes]) or have_findings_changed:  # noqa: C419
                arrange(self._places, self.processes)
        except OSError as error:
            say(f"firstdiff: a bundle cannot be given its name: {error}\n")

    def _serve(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            key.data()
        if time.monotonic() >= self._next_look:
            self.descendants.look()
            self.place_bundles()
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        if _CREDENTIALS.unpack(credentials)[1] != os.geteuid():  # Any user can reach the socket.
            connection.close()
            return
        channel = Channel(connection)
        greeting = _next_message(channel)
        if greeting is None:
            channel.close()
            return
        provisional = self._places.provisional()
        process = Process(len(self.processes) + 1, greeting["pid"], provisional, greeting["rank"])
        self.processes.append(process)
        self._selector.register(
            channel, selectors.EVENT_READ, partial(self._hear, channel, process)
        )
        json_file = str(process.json_file) if self._plan.wants_json else None
        with contextlib.suppress(OSError):
            channel.send({"path": str(provisional), "json": json_file})

    def _hear(self, channel: Channel, process: Process) -> None:
        message = _next_message(channel)
        if message is None or message.get("is_final"):
            process.has_ended = True
            self._selector.unregister(channel)
            channel.close()
        if message is None:
            return
        process.has_worked |= message.get("has_worked", False)
        process.rank = message.get("rank", process.rank)
        if "failure" in message:
            process.gap = f"was left out: {message['failure']}"
            say(f"firstdiff: {process.name} {process.gap}\n")
        elif "summary" in message:
            process.take(message["summary"], message["text"])
            process.is_final, process.is_early = message["is_final"], message.get("is_early", False)
            self.place_bundles(have_findings_changed=True)
            if not process.is_final:
                self._announce(process)
            elif process.is_early and process.bundle is not None:
                say(
                    f"firstdiff: {row(process)}. Its steps are recorded, and the program goes on.\n"
                )
        else:
            self.descendants.look()  # Once the process has died, its recorder is not below us.

    def _announce(self, process: Process) -> None:
        if process.has_finding():
            say(f"firstdiff: {row(process)}. The program goes on.\n")


def _next_message(channel: Channel) -> Message | None:
    try:
        return channel.receive()
    except (OSError, EOFError):
        return None
