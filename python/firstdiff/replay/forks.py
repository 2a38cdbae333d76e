"""Gives each of `reduce`'s runs a new process, forked from one that has only imported PyTorch.

A worker sends a letter that says whether its case is small, and three descriptors: a socket on
which it learns how its fork ended, and the fork's own channel and slots. While the cases are small,
spare forks start the GPU ahead of time. A large case gets the GPU to itself.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import gc
import os
import select
import signal
import socket
import time
from dataclasses import dataclass
from typing import NamedTuple

import torch

from firstdiff.base.channel import Channel
from firstdiff.base.processes import die_with_parent, status_if_ended
from firstdiff.replay import worker
from firstdiff.runtime.kernel_names import KernelNames
from firstdiff.runtime.stack import describe_stack

_SMALL = b"s"
_BYTES_PER_SPARE = 4 << 30  # Free GPU memory for a spare, a fork that is ending, and a margin.
_LONGEST_WAIT = 30  # Seconds. A process that is stuck in the driver never ends.


class _Request(NamedTuple):
    asker: Channel
    descriptors: list[int]
    deadline: float


class _Birth(NamedTuple):
    """What a new fork is told."""

    control: socket.socket
    prepares: bool


@dataclass
class _Fork:
    pid: int
    control: socket.socket | None  # None once it has a case, or has been killed.
    ready: bool
    asker: Channel | None = None


class _Server:
    def __init__(self, parent: Channel, requests: socket.socket, note: str, spares: int) -> None:
        self._parent = parent
        self._requests = requests
        self._note = note
        self._most_spares = spares
        self._wanted_spares = 0  # Until a fork has said how much memory is free.
        self._small = False  # Of the latest request.
        self._request: _Request | None = None
        self._forks: list[_Fork] = []

    def serve(self) -> _Birth:
        """Returns only in a new fork. Raises EOFError once the program has gone."""
        while True:
            self._reap()
            self._hand_over()
            needs_fork = self._needs_fork()
            birth = self._fork() if needs_fork else None
            if birth is not None:
                return birth
            self._listen(0 if needs_fork else 0.005 if self._request else 0.05)

    def _spares(self) -> list[_Fork]:
        return [fork for fork in self._forks if fork.control is not None]

    def _needs_fork(self) -> bool:
        wanted = self._wanted_spares if self._small else 0
        spares = len(self._spares())
        if self._request and not spares:
            return wanted > 0 or not self._forks or time.monotonic() > self._request.deadline
        return spares < wanted and len(self._forks) <= 2 * wanted

    def _fork(self) -> _Birth | None:
        ours, theirs = socket.socketpair()
        prepares = self._small and self._most_spares > 0
        pid = os.fork()
        if pid != 0:
            theirs.close()
            self._forks.append(_Fork(pid, ours, ready=not prepares))
            return None
        # A copy here would hide the end of another process. Channels close by themselves.
        for connection in (ours, self._requests, *(fork.control for fork in self._forks)):
            if connection is not None:
                connection.close()
        for descriptor in self._request.descriptors if self._request else ():
            os.close(descriptor)
        return _Birth(theirs, prepares)

    def _listen(self, seconds: float) -> None:
        watched = select.poll()
        for source in (self._parent, *(fork.control or fork.asker for fork in self._forks)):
            if source is not None:
                watched.register(source, select.POLLIN)
        if self._request is None:
            watched.register(self._requests, select.POLLIN)
        heard = dict(watched.poll(seconds * 1000))
        if self._parent.fileno() in heard:
            raise EOFError
        for fork in self._forks:
            if fork.control is not None and fork.control.fileno() in heard:
                self._take_news(fork, fork.control.recv(1))
            elif fork.asker is not None and fork.asker.fileno() in heard:
                _dismiss(fork)
        if self._requests.fileno() in heard:
            self._take_request()

    def _take_news(self, spare: _Fork, room: bytes) -> None:
        """After a spare has died, no fork prepares, so that a failure shows in a case."""
        if room:
            spare.ready = True
            self._wanted_spares = min(self._most_spares, room[0])
        else:
            self._most_spares = self._wanted_spares = 0
            _dismiss(spare)

    def _take_request(self) -> None:
        letter, (asker, *descriptors) = _receive_descriptors(self._requests)
        channel = Channel(socket.socket(fileno=asker))
        self._request = _Request(channel, descriptors, time.monotonic() + _LONGEST_WAIT)
        self._small = letter == _SMALL
        for spare in [] if self._small else self._spares():
            _dismiss(spare)

    def _hand_over(self) -> None:
        fork = next((spare for spare in self._spares() if spare.ready), None)
        if self._request is None or fork is None or fork.control is None:
            return
        request, self._request = self._request, None
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", request.descriptors))
        with contextlib.suppress(ConnectionError):  # If one of the two has died, the other sees it.
            request.asker.send({"note": self._note})
            fork.control.sendmsg([b"."], [rights])
        for descriptor in request.descriptors:
            os.close(descriptor)
        fork.control.close()
        fork.control, fork.asker = None, request.asker

    def _reap(self) -> None:
        for fork in [fork for fork in self._forks if fork.control is None]:
            status = status_if_ended(fork.pid)
            if status is None:
                continue
            self._forks.remove(fork)
            if fork.asker is not None:
                with contextlib.suppress(ConnectionError):
                    fork.asker.send({"status": status})
                fork.asker.close()


def _dismiss(fork: _Fork) -> None:
    os.kill(fork.pid, signal.SIGKILL)
    for connection in (fork.control, fork.asker):
        if connection is not None:
            connection.close()
    fork.control = fork.asker = None


def _receive_descriptors(connection: socket.socket) -> tuple[bytes, list[int]]:
    descriptors = array.array("i")
    letter, rights, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(3 * descriptors.itemsize))
    if not letter:
        raise EOFError
    descriptors.frombytes(rights[0][2])
    return letter, list(descriptors)


def _has_started_cuda() -> bool:
    """A site's own start-up code may have done that, and a fork could then use no GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _prepare(gpu: int, kernels: KernelNames) -> int:
    """Starts what a case would wait for, but calls no library's kernel, which might leave state
    behind. Returns the number of spares that the GPU has room for."""
    if gpu < 0:
        return 255
    torch.cuda.set_device(gpu)
    with kernels.watching(True):
        byte = torch.full([1], 0, dtype=torch.uint8, device=torch.device("cuda", gpu))
    torch.empty(1, dtype=torch.uint8, pin_memory=True).copy_(byte)
    torch.cuda.current_blas_handle()
    describe_stack(gpu)
    return min(torch.cuda.mem_get_info(gpu)[0] // _BYTES_PER_SPARE, 255)


def _run_fork(birth: _Birth, server: int, gpu: int) -> None:
    die_with_parent()
    if os.getppid() != server:
        return
    torch.default_generator.seed()  # As in a new Python, each run draws other numbers.
    kernels = KernelNames()
    if birth.prepares:
        try:
            birth.control.sendall(bytes([_prepare(gpu, kernels)]))
        except Exception:
            return  # The case gets another fork, and reports the error if it meets it too.
    _, (descriptor, slots) = _receive_descriptors(birth.control)
    birth.control.close()
    worker.main(descriptor, slots, kernels)


def main(descriptor: int, requests: int) -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Each fork would print a traceback.
    parent = Channel(socket.socket(fileno=descriptor))
    with contextlib.suppress(EOFError, ConnectionError):
        parent.send({})
        given = parent.receive()
        if _has_started_cuda():
            return
        with contextlib.suppress(AttributeError):  # A fork would wait for threads that it lacks.
            ctypes.CDLL(None).omp_pause_resource_all(1)
        gc.freeze()  # A collection would make each fork copy all of PyTorch's objects.
        pid = os.getpid()
        server = _Server(
            parent, socket.socket(fileno=requests), given["note"], int(given["spares"])
        )
        _run_fork(server.serve(), pid, int(given["gpu"]))
