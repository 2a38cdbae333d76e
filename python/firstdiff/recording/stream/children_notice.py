"""Lets a forked child, which has no session of its own, say that it has computed."""

from __future__ import annotations

import mmap
import os

# How many forks lie behind this process. Its id would cost a system call for each operator.
_FORKS = [0]
os.register_at_fork(after_in_child=lambda: _FORKS.insert(0, _FORKS.pop() + 1))


class ChildrenNotice:
    def __init__(self) -> None:
        self._forks = _FORKS[0]
        self._worked = mmap.mmap(-1, 1)

    def is_forked(self) -> bool:
        """Whether this is a child of the process that made it, such as a data loader's."""
        return _FORKS[0] != self._forks

    def note_work(self) -> None:
        self._worked[0] = 1

    def has_work(self) -> bool:
        return bool(self._worked[0])
