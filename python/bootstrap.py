"""What `firstdiff compare --python` runs with -c. The package's sources arrive on descriptor 3.

Its arguments are its role, and one more descriptor that this role needs.
"""

from __future__ import annotations

import ctypes
import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import signal
import struct
import sys
from typing import Any

DESCRIPTOR = 3
SET_PARENT_DEATH_SIGNAL = 1


class Sources(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the embedded package in place of an installed one, which may be another release."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def get_filename(self, fullname: str) -> str:
        stem = fullname.replace(".", "/")
        return f"{stem}.py" if f"{stem}.py" in self._files else f"{stem}/__init__.py"

    def get_data(self, path: str) -> bytes:
        if path not in self._files:
            raise FileNotFoundError(path)
        return self._files[path].encode()

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.split(".")[0] != "firstdiff":
            return None
        return importlib.util.spec_from_loader(fullname, self)


def main() -> None:
    ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    with os.fdopen(os.dup(DESCRIPTOR), "rb") as stream:
        files = json.loads(stream.read(struct.unpack("<Q", stream.read(8))[0]))
    sys.meta_path.insert(0, Sources(files))
    try:
        import torch  # noqa: F401
    except Exception as error:
        refusal = json.dumps({"refusal": f"{type(error).__name__}: {error}"}).encode()
        os.write(DESCRIPTOR, struct.pack("<Q", len(refusal)) + refusal)
        return
    from firstdiff.replay import forks, worker

    role, inherited = sys.argv[1:]
    if role == "forks":
        forks.main(DESCRIPTOR, int(inherited))
    else:
        worker.main(DESCRIPTOR, int(inherited))


main()
