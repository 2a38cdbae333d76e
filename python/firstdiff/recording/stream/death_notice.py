"""Delays this process's death, by a crash or by SIGTERM, until its bundle is finished.

A container or a job ends with its first process, and would take the firstdiff process with it.
Python's faulthandler writes a traceback before it lets such a signal act. Here the traceback goes
to a socket with a tiny buffer. Its first bytes alert the program (tools/record/death_notice.cpp),
and the rest blocks until the program closes its end. No Python code runs, so this works in a stuck
call.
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
def _handler_descriptor() -> int:
    """The descriptor that the handlers write to. The SIGTERM handler is never removed, since that
    would also remove one that the script has installed in the meantime."""
    descriptor = os.open(os.devnull, os.O_WRONLY)
    masks: list[set[int | signal.Signals]] = []

    def before_fork() -> None:
        masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]))

    def after_fork() -> None:
        if signal.SIGTERM not in masks.pop():
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    # The death of a forked child must not be reported as that of the script.
    os.register_at_fork(after_in_child=lambda: _silence(descriptor))
    os.register_at_fork(before=before_fork, after_in_parent=after_fork, after_in_child=after_fork)
    return descriptor


def _silence(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, descriptor, inheritable=False)
    os.close(nowhere)


@contextlib.contextmanager
def delaying_death(ours: socket.socket) -> Iterator[None]:
    """Handlers that the script has set, or sets later, take precedence."""
    descriptor = _handler_descriptor()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    ours.setblocking(True)
    os.dup2(ours.fileno(), descriptor, inheritable=False)
    with contextlib.ExitStack() as stack:
        stack.callback(_silence, descriptor)
        if not faulthandler.is_enabled():
            faulthandler.enable(descriptor, all_threads=True)
            stack.callback(faulthandler.disable)
        if _has_default_action(signal.SIGTERM):
            faulthandler.unregister(signal.SIGTERM)  # An earlier recording's may have been undone.
            faulthandler.register(signal.SIGTERM, descriptor, all_threads=False, chain=True)
        yield
