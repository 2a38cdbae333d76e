"""Finding the firstdiff program."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from firstdiff.errors import Error


def find_program() -> str:
    """The one that FIRSTDIFF names, the package's own, a checkout's, or the one on the path."""
    if os.environ.get("FIRSTDIFF"):
        return os.environ["FIRSTDIFF"]
    package = Path(__file__).resolve().parent
    for candidate in (package / "bin/firstdiff", package.parent.parent / "build/firstdiff"):
        if candidate.is_file():
            return str(candidate)
    found = shutil.which("firstdiff")
    if found is None:
        raise Error("cannot find the firstdiff program; put it on the path, or set FIRSTDIFF")
    return found
