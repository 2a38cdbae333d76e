"""Which line of the script is running."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from types import FrameType
from typing import Iterator


def _is_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("torch", "triton", "firstdiff", contextlib.__name__)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def script_line() -> str:
    """The innermost line outside PyTorch, such as "train.py:40". Empty on PyTorch's own threads."""
    frame = next((frame for frame in _frames() if not _is_library(frame)), None)
    return "" if frame is None else f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def is_called_through(modules: tuple[str, ...]) -> bool:
    """Whether a module with one of these prefixes lies between the script's line and this code."""
    for frame in _frames():
        if not _is_library(frame):
            break
        if frame.f_globals["__name__"].startswith(modules):
            return True
    return False
