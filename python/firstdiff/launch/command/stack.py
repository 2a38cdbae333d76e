"""--stack: libraries can be swapped only through the environment in which a process starts."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from typing import Iterator

from firstdiff.base.errors import Error
from firstdiff.base.program import find_program

_SHOW_AND_WAIT = "import json, os; print(json.dumps(dict(os.environ)), flush=True); os.read(0, 1)"


@contextlib.contextmanager
def environment_on_stack(folders: list[str]) -> Iterator[dict[str, str]]:
    """The program keeps the stack's links for as long as the command that it was given runs."""
    if not folders:
        yield dict(os.environ)
        return
    waiting = [sys.executable, "-I", "-S", "-c", _SHOW_AND_WAIT]
    with subprocess.Popen(
        [find_program(), "--on-stack", *folders, "--", *waiting],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as holder:
        assert holder.stdout is not None
        line = holder.stdout.readline()
        if not line:
            raise Error("the stack cannot be used")
        yield json.loads(line)
