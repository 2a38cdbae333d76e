"""Many small PyTorch calls at once, on threads that a recording does not follow."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import threading
from typing import Callable, Sequence, TypeVar

import torch

Item = TypeVar("Item")


def passed_on_threads(
    test: Callable[[Item], bool], items: Sequence[Item], threads: int
) -> list[bool]:
    """An item whose test raises has not passed."""
    passed = [False] * len(items)

    def work(first: int) -> None:
        _disable_openmp_here()
        for number in range(first, len(items), threads):
            with contextlib.suppress(Exception):
                passed[number] = test(items[number])

    workers = [threading.Thread(target=work, args=(first,)) for first in range(threads)]
    for worker in workers:
        inspect.unwrap(threading.Thread.start)(worker)
    for worker in workers:
        worker.join()
    return passed


def _disable_openmp_here() -> None:
    """OpenMP's threads wait for each other after every call, which on a busy host takes ten times
    as long as the work. Unlike torch.set_num_threads, this affects only the calling thread."""
    torch.get_num_threads()  # PyTorch sets a thread up at its first call.
    with contextlib.suppress(AttributeError):  # A build without OpenMP.
        ctypes.CDLL(None).omp_set_num_threads(1)
