"""Finding the firstdiff program and its core library."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from firstdiff.base.errors import Error

_PACKAGE = Path(__file__).resolve().parents[1]
_OWN_FOLDERS = (_PACKAGE / "bin", _PACKAGE.parent.parent / "build")
_CORE = "libfirstdiff_core.so"
# It has the plan of a `record` or `watch` command. Our own processes are started without it.
LAUNCH_VARIABLE = "FIRSTDIFF_LAUNCH"


def _start_of(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(4096)
    except OSError:
        return b""


def _is_launcher(file: str) -> bool:
    return b"from firstdiff.__main__ import" in _start_of(Path(file))


def find_program() -> str:
    """Tries $FIRSTDIFF, then the package's bin/, a checkout's build/ and the PATH.

    It skips the launcher script that pip installs, which calls this and would start itself forever.
    """
    named = os.environ.get("FIRSTDIFF")
    if named and not _is_launcher(shutil.which(named) or named):
        return named
    path = [Path(folder).absolute() for folder in os.get_exec_path()]
    for folder in (*_OWN_FOLDERS, *path):
        candidate = folder / "firstdiff"
        if _start_of(candidate).startswith(b"\x7fELF"):
            return str(candidate)
    raise Error("cannot find the firstdiff program; put it on the path, or set FIRSTDIFF")


def find_core() -> str:
    """Tries the program's folder, then the package's bin/ and a checkout's build/."""
    program = find_program()
    for folder in (Path(shutil.which(program) or program).resolve().parent, *_OWN_FOLDERS):
        if (folder / _CORE).is_file():
            return str(folder / _CORE)
    raise Error(f"cannot find {_CORE}, which belongs beside {program}")
