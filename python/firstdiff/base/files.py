"""Files that a run will write, perhaps hours later and beside other processes."""

from __future__ import annotations

import os
from pathlib import Path

from firstdiff.base.errors import Error


def identity_of(file: Path) -> tuple[int, int] | None:
    """It changes when the file is replaced, and is None if there is no file."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns


def require_writable_folder(file: str) -> None:
    if not os.access(Path(file).absolute().parent, os.W_OK | os.X_OK):
        raise Error(f"cannot write {file}: its folder is missing, or may not be written to")
