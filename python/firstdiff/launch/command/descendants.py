"""Looks in /proc at the processes below the launcher."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from firstdiff.base.processes import serves_compiler
from firstdiff.launch.plan.plan import STARTUP

_MARK = os.fsencode(STARTUP / "sitecustomize.py")


def _read(pid: int, name: str) -> bytes:
    """Empty if the process has gone, or is another user's."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""


def _parent(pid: int) -> int:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


class Descendants:
    def __init__(self, launcher: int) -> None:
        self._launcher = launcher
        self._parents: dict[int, int] = {}  # Each process's parent when it was first seen.
        self._undecided: set[int] = set()
        # The names of those that have loaded PyTorch, but have not run our sitecustomize.
        self.unreached: dict[int, str] = {}

    def look(self) -> None:
        living = {int(name) for name in os.listdir("/proc") if name.isdecimal()}  # noqa: PTH208
        new = living - self._parents.keys()
        self._parents = {pid: self._parents[pid] for pid in living - new}
        self._parents.update((pid, _parent(pid)) for pid in new)
        self._undecided = (self._undecided & living) | set(filter(self._is_below_launcher, new))
        for pid in sorted(self._undecided):
            command_line, mappings = os.fsdecode(_read(pid, "cmdline")), _read(pid, "maps")
            # The stack is listed last, so it is missing if the process ended while we read.
            if b"libtorch_python" in mappings and b"[stack]" in mappings:
                self._undecided.remove(pid)
                is_reached = _MARK in mappings or serves_compiler(command_line)
                if not is_reached and self._parents[pid] not in self.unreached:
                    self.unreached[pid] = ascii(os.fsdecode(_read(pid, "comm").strip()))[1:-1]

    def is_recorder_running(self, served: set[int]) -> bool:
        """Whether a bundle of one of these processes is still being written."""
        children = (pid for pid, parent in self._parents.items() if parent in served)
        return any(_read(pid, "cmdline").endswith(b"\0--recorder\0") for pid in children)

    def _is_below_launcher(self, pid: int) -> bool:
        for _ in self._parents:  # A reused number could make a ring.
            pid = self._parents.get(pid, 0)
            if pid in (0, self._launcher):
                break
        return pid == self._launcher
