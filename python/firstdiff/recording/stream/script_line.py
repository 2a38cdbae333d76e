"""Which line of the script is running."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType

_LIBRARIES = ("torch", "triton", "firstdiff", contextlib.__name__)
_base_names: dict[str, str] = {}  # By file. That of a library is empty.


def _base_name(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    is_library = str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES
    name = "" if is_library else file.rpartition("/")[2]
    if not file.startswith("<"):  # Code without a file shares such names.
        _base_names[file] = name
    return name


def place_above(own_frames: int) -> tuple[str, int]:
    """The innermost file and line outside PyTorch. They are "" and 0 on PyTorch's own threads.
    It skips that many callers unseen, since looking at a frame makes Python build an object."""
    try:
        frame: FrameType | None = sys._getframe(own_frames + 1)
    except ValueError:
        frame = None
    while frame is not None:
        name = _base_names.get(frame.f_code.co_filename)
        if name is None:
            name = _base_name(frame)
        if name:
            return name, frame.f_lineno
        frame = frame.f_back
    return "", 0


def line_text(place: tuple[str, int]) -> str:
    """Such as "train.py:40"."""
    file, line = place
    return f"{file}:{line}" if file else ""


def script_line() -> str:
    return line_text(place_above(1))


def is_called_through(modules: tuple[str, ...]) -> bool:
    """Whether a module with one of these prefixes lies between the script's line and this code."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and not _base_name(frame):
        if frame.f_globals["__name__"].startswith(modules):
            return True
        frame = frame.f_back
    return False


def is_called_only_through(modules: frozenset[str]) -> bool:
    """Whether a line of the script has led to the caller, with no other modules between."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") in modules:
        frame = frame.f_back
    return frame is not None and bool(_base_name(frame))
