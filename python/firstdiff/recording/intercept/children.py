"""Notices child processes that may compute. A data loader's workers only make inputs."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import shutil
import subprocess
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Callable, Iterator

from firstdiff.base.processes import serves_compiler
from firstdiff.recording.intercept.wrapping import wrapped

_PYTHON = re.compile(r"python[\d.]*|.*\.py")
# These start the program that another of their words names.
_STARTERS = re.compile(r"(ba|da|z)?sh|env|nice|nohup|timeout|taskset|numactl|srun|mpi(run|exec)")
_RUNNERS = re.compile(r".*\.sh|uv|conda|make")
_SCRIPT_WITH_PYTHON = re.compile(rb"#!.*(python|torchrun|accelerate|deepspeed)", re.DOTALL)
_SCRIPT_BYTES = 1 << 16
_SERVICES = ("torch.utils.data.", "multiprocessing.")


def _is_python(word: str) -> bool:
    """Whether it names Python, a script that mentions it, or a tool that often starts it."""
    name = word.rpartition("/")[2]
    if _PYTHON.fullmatch(name) or _RUNNERS.fullmatch(name):
        return True
    with contextlib.suppress(OSError), Path(shutil.which(word) or os.devnull).open("rb") as file:
        return _SCRIPT_WITH_PYTHON.match(file.read(_SCRIPT_BYTES)) is not None
    return False


def starts_python(command: Any) -> bool:
    """`command` is what subprocess.Popen or os.system takes."""
    if not isinstance(command, (list, tuple)):
        command = ["sh", command]
    words = [os.fsdecode(word) for word in command if isinstance(word, (str, bytes, os.PathLike))]
    if serves_compiler("\0".join([*words, ""])):
        return False
    if words and _STARTERS.fullmatch(words[0].rpartition("/")[2]):
        return any(map(_is_python, re.findall(r"""[^\s;&|()'"\0]+""", " ".join(words[1:]))))
    return any(map(_is_python, words[:1]))


def _target_name(process: Any) -> str:
    target = getattr(process, "_target", None)
    return f"{getattr(target, '__module__', '')}.{getattr(target, '__name__', '')}"


@contextlib.contextmanager
def leaving_loaders(detach: Callable[[], None]) -> Iterator[None]:
    """Calls detach() in each forked worker of a data loader, which then runs at its own speed."""

    def run_child(run: Any, process: Any) -> Any:
        if _target_name(process).startswith(_SERVICES[0]):
            detach()
        return run(process)

    with wrapped(BaseProcess, "run", run_child):
        yield


def _may_compute(process: Any) -> bool:
    """A forked child inherits the dispatch mode, and reports by itself whether it computes."""
    if (process._start_method or multiprocessing.get_start_method()) == "fork":
        return False
    name = _target_name(process)
    return not name.startswith(_SERVICES) or name == "multiprocessing.pool.worker"


@contextlib.contextmanager
def noticing_children(notice: Callable[[], None]) -> Iterator[None]:
    started: weakref.WeakSet[Any] = weakref.WeakSet()

    def start_process(start: Any, process: Any) -> None:
        started.add(process)
        if _may_compute(process):
            notice()
        start(process)

    def open_pipes(initialize: Any, process: Any, *args: Any, **kwargs: Any) -> None:
        initialize(process, *args, **kwargs)
        if starts_python(process.args):
            notice()

    def run_shell(system: Any, command: Any) -> Any:
        if starts_python(command):
            notice()
        return system(command)

    def run_program(run: Any, path: Any, argv: Any, *args: Any, **kwargs: Any) -> Any:
        if starts_python([path, *argv[1:]]):
            notice()
        return run(path, argv, *args, **kwargs)

    def give_task(*args: Any, **kwargs: Any) -> Any:
        """A worker that was started before the recording cannot report whether it computes."""
        give, pool, *rest = args  # The task's own keywords may have any name.
        workers = pool._pool if hasattr(pool, "_pool") else list((pool._processes or {}).values())
        if any(isinstance(it, BaseProcess) and it not in started for it in workers):
            notice()
        return give(pool, *rest, **kwargs)

    with contextlib.ExitStack() as stack:
        for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
            stack.enter_context(wrapped(os, name, run_program))
        for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
            stack.enter_context(wrapped(Pool, name, give_task))
        stack.enter_context(wrapped(ProcessPoolExecutor, "submit", give_task))
        stack.enter_context(wrapped(BaseProcess, "start", start_process))
        stack.enter_context(wrapped(subprocess.Popen, "__init__", open_pipes))
        stack.enter_context(wrapped(os, "system", run_shell))
        yield
