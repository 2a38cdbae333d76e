"""Holding up this process's death, by a crash or by SIGTERM, until its bundle is finished.

A container or a job ends with its first process, and would take the firstdiff process with it.
Python's faulthandler writes a traceback before it lets such a signal act. Here that goes to a
socket with room for a few words: they tell the other side (tools/record/death_notice.cpp), and the
rest blocks until that closes its end. No Python code runs meanwhile, so a stuck call ends too.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import functools
import os
import signal
import socket
from typing import Iterator


def _has_default_action(number: int) -> bool:
    """signal.getsignal does not know the handlers of C code."""
    action = (ctypes.c_void_p * 32)()  # A struct sigaction begins with its handler.
    return ctypes.CDLL(None).sigaction(number, None, action) == 0 and not action[0]


@functools.lru_cache(maxsize=None)
def _outlet() -> int:
    """The descriptor that the handlers write to. SIGTERM's stays for good, since taking it away
    would also take away one that the script has set since."""
    outlet = os.open(os.devnull, os.O_WRONLY)
    masks: list[set[int | signal.Signals]] = []

    def before_fork() -> None:
        masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]))

    def after_fork() -> None:
        if signal.SIGTERM not in masks.pop():
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    # A child's death is not the script's.
    os.register_at_fork(after_in_child=lambda: _silence(outlet))
    os.register_at_fork(before=before_fork, after_in_parent=after_fork, after_in_child=after_fork)
    return outlet


def _silence(outlet: int) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, outlet, inheritable=False)
    os.close(nowhere)


@contextlib.contextmanager
def giving_notice(ours: socket.socket) -> Iterator[None]:
    """Handlers that the script has set, or sets later, take precedence."""
    outlet = _outlet()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    ours.setblocking(True)
    os.dup2(ours.fileno(), outlet, inheritable=False)
    with contextlib.ExitStack() as stack:
        stack.callback(_silence, outlet)
        if not faulthandler.is_enabled():
            faulthandler.enable(outlet, all_threads=True)
            stack.callback(faulthandler.disable)
        if _has_default_action(signal.SIGTERM):
            faulthandler.unregister(signal.SIGTERM)  # An earlier recording's may have been undone.
            faulthandler.register(signal.SIGTERM, outlet, all_threads=False, chain=True)
        yield
