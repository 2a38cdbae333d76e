"""Noticing child processes that may compute. A data loader's workers only make inputs."""

from __future__ import annotations

import contextlib
import multiprocessing.process
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterator

from firstdiff.wrapping import wrapped

_PYTHON = re.compile(r"python[\d.]*|.*\.py")
# These start the program that another of their words names.
_STARTERS = re.compile(r"(ba|da|z)?sh|env|nice|nohup|timeout|taskset|numactl|srun|mpi(run|exec)")
_RUNNERS = re.compile(r".*\.sh|uv|conda|make")
_SERVICES = ("torch.utils.data.", "multiprocessing.")


def _is_python(word: str) -> bool:
    """Whether it names Python, a script of Python's such as torchrun, or what often starts one."""
    name = word.rpartition("/")[2]
    if _PYTHON.fullmatch(name) or _RUNNERS.fullmatch(name):
        return True
    with contextlib.suppress(OSError), Path(shutil.which(word) or os.devnull).open("rb") as file:
        return re.match(rb"#!.*python", file.read(256)) is not None
    return False


def starts_python(command: Any) -> bool:
    """`command` is what subprocess.Popen or os.system takes."""
    if not isinstance(command, (list, tuple)):
        command = ["sh", command]
    words = [os.fsdecode(word) for word in command if isinstance(word, (str, bytes, os.PathLike))]
    if words and _STARTERS.fullmatch(words[0].rpartition("/")[2]):
        return any(map(_is_python, re.findall(r"""[^\s;&|()'"\0]+""", " ".join(words[1:]))))
    return any(map(_is_python, words[:1]))


def _may_compute(process: Any) -> bool:
    """A forked child has the dispatch mode, and so tells for itself whether it computes."""
    if (process._start_method or multiprocessing.get_start_method()) == "fork":
        return False
    target = getattr(process, "_target", None)
    name = f"{getattr(target, '__module__', '')}.{getattr(target, '__name__', '')}"
    return not name.startswith(_SERVICES) or name == "multiprocessing.pool.worker"


@contextlib.contextmanager
def noticing_children(notice: Callable[[], None]) -> Iterator[None]:
    def start_process(start: Any, process: Any) -> None:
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

    with contextlib.ExitStack() as stack:
        stack.enter_context(wrapped(multiprocessing.process.BaseProcess, "start", start_process))
        stack.enter_context(wrapped(subprocess.Popen, "__init__", open_pipes))
        stack.enter_context(wrapped(os, "system", run_shell))
        yield
