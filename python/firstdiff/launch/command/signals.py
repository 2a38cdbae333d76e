"""Runs the program so that signals and its status pass through the launcher."""

from __future__ import annotations

import os
import resource
import select
import signal
import subprocess
import sys
from typing import Any, NoReturn

from firstdiff.base.errors import Error
from firstdiff.base.processes import die_with_parent, status_if_ended

_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
_AWAITED = {int(number) for number in set(signal.Signals) - _JOB_CONTROL}
_SECONDS_FOR_WITNESS = 0.1
_WITNESS = f"""
import os, _signal
while True:
    os.write(1, bytes([_signal.sigwait({_AWAITED})]))
"""


class Signals:
    """From its creation on, signals wait until they are asked for, in forks of this process too."""

    def __init__(self) -> None:
        self._former_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, a status is lost.
        self.was_signalled = False

    def run(self, words: list[str], environment: dict[str, str]) -> int:
        """Returns the program's exit code, or minus the signal that ended it.

        A signal for the whole process group, such as Ctrl-C's, reaches the program by itself, and
        many programs take a second one as an order to quit without saving. Only a second member of
        the group, the witness, can tell such a signal from one for the launcher alone.
        """
        witness_words = [sys.executable, "-I", "-S", "-c", _WITNESS]
        with _start(witness_words, _AWAITED, stdout=subprocess.PIPE, bufsize=0) as witness:
            try:
                program = _start(words, self._former_mask, env=environment, close_fds=False)
                while program.poll() is None:
                    number = signal.sigwait(_AWAITED)
                    if number != signal.SIGCHLD:
                        self.was_signalled |= number != signal.SIGWINCH
                        if not _has_seen(witness, number) or _has_own_group(program):
                            program.send_signal(number)
                return program.returncode
            finally:
                witness.kill()

    def wait_for(self, child: int) -> int:
        """Returns the status as run() does. Only Ctrl-C ends the wait."""
        while True:
            status = status_if_ended(child)
            if status is not None:
                return status
            if signal.sigwait(_AWAITED) == signal.SIGINT:
                return -signal.SIGINT


def _start(words: list[str], mask: set[Any], **options: Any) -> subprocess.Popen[bytes]:
    def prepare() -> None:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        return subprocess.Popen(words, preexec_fn=prepare, **options)
    except OSError as error:
        raise Error(f"cannot start {words[0]}: {error.strerror}") from None


def _has_seen(witness: subprocess.Popen[bytes], number: int) -> bool:
    assert witness.stdout is not None
    while select.select([witness.stdout], [], [], _SECONDS_FOR_WITNESS)[0]:
        seen = witness.stdout.read(1)
        if seen in (b"", bytes([number])):
            return bool(seen)
    return False


def _has_own_group(program: subprocess.Popen[bytes]) -> bool:
    return os.getpgid(program.pid) != os.getpgrp()


def exit_with(status: int) -> NoReturn:
    """A negative status is a signal, of which this process then dies too."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # It would replace the program's core.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    # The first process of a container cannot die of its own signal.
    sys.exit(128 - status if status < 0 else status)
