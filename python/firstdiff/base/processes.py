"""The start and the end of a child process."""

from __future__ import annotations

import ctypes
import os
import re
import signal

_SET_PARENT_DEATH_SIGNAL = 1
# Inductor's workers, and the script with which it tries whether a library can be loaded.
_COMPILERS_OWN = re.compile(
    r"[^\0]*\0([^\0]*/torch/_inductor/[\w/]*__\w+__\.py\0"
    r"|-c\0\nimport (torch|sys)\n[^\0]*from ctypes import cdll\n[^\0]*cdll\.LoadLibrary)"
)


def serves_compiler(command_line: str) -> bool:
    """Such a process runs none of the program's work. Each word must end in a NUL."""
    return _COMPILERS_OWN.match(command_line) is not None


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def status_if_ended(child: int) -> int | None:
    """Reaps the child, and returns its exit code or minus the signal that ended it."""
    ended, status = os.waitpid(child, os.WNOHANG)
    if not ended:
        return None
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
