"""The cost of firstdiff.watch, beside the plain program or an empty dispatch mode."""

import contextlib
import gc
import time
from collections.abc import Callable
from typing import Any

import torch
from timing import Row, Run, Settings
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff

Work = Callable[[], object]


class EmptyMode(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def mean_time(work: Work, runs: int) -> Run:
    """A mean, since the calls that are picked at random would not show in a median."""
    gc.collect()  # A full collection takes as long as a step, and earlier work may have one due.
    start = time.perf_counter()
    for _ in range(runs):
        work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return Run((time.perf_counter() - start) / runs)


def memory_outside_pytorch() -> int:
    if not torch.cuda.is_initialized():
        return 0
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def compared(settings: Settings, name: str, work: Work, peer: str, most: float, runs: int) -> Row:
    """The peer runs before and after, so that a change in the machine's speed affects both."""

    def peers_time() -> float:
        with contextlib.nullcontext() if peer == "plain" else EmptyMode():  # type: ignore[no-untyped-call]
            mean_time(work, 2)
            return mean_time(work, runs).seconds

    before, memory = peers_time(), memory_outside_pytorch()
    with firstdiff.watch(settings.folder / "finding.h5", quiet=True) as watch:
        first = mean_time(work, 1)
        ours = mean_time(work, runs)
        memory = memory_outside_pytorch() - memory
    if watch.verdict != "rounding" or watch.first_nan:
        raise RuntimeError(watch.report)
    remark = f"{name}: the first took {first.seconds:.1f} s. GPU memory: {memory / 1e6:.0f} MB."
    theirs = Run((before + peers_time()) / 2)
    return Row(f"`watch`, {name}", ours, peer, theirs, 1 / most, remarks=[remark, watch.report])


def training(model: Any, optimizer: torch.optim.Optimizer, loss: Callable[[], Any]) -> Work:
    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    step()  # The optimiser makes its state.
    return step
