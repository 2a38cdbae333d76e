"""Gives files their names, in a folder that the same command may be using on other nodes."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import secrets
import time
from pathlib import Path
from typing import Iterator

from firstdiff.base.files import identity_of

_SECONDS_FOR_LOCK = 10


class Places:
    """B.h5, and the names beside it such as B.rank1.h5.

    The files that were there at the start may be replaced. Any that came later is another node's.
    """

    def __init__(self, main: Path) -> None:
        # The launcher and the collector never change their folder, so a relative name will do.
        self.main = Path(os.path.realpath(main)) if main.is_symlink() else main
        stem, suffix = re.escape(self.main.stem), re.escape(self.main.suffix)
        pattern = re.compile(rf"{stem}(\.(rank|process)\d+(-\d+)?)?{suffix}")
        files = [file for file in self.main.parent.iterdir() if pattern.fullmatch(file.name)]
        self._earlier = {file: identity_of(file) for file in sorted(files) if file.exists()}

    def earlier_files(self) -> list[Path]:
        """Those that were there at the start, and still are."""
        return [file for file, identity in self._earlier.items() if identity_of(file) == identity]

    def provisional(self) -> Path:
        return self._beside(f"new-{secrets.token_hex(4)}").absolute()

    def move(self, file: Path, label: str, may_be_main: bool) -> Path:
        """Moves the file to the first name that is free, and returns that."""
        labels = itertools.chain([label], (f"{label}-{count}" for count in itertools.count(2)))
        names = itertools.chain([self.main] * may_be_main, map(self._beside, labels))
        with self._locked():
            free = next(name for name in names if name == file or self._is_free(name))
            file.replace(free)
        return free

    def _beside(self, label: str) -> Path:
        return self.main.with_name(f"{self.main.stem}.{label}{self.main.suffix}")

    def _is_free(self, name: Path) -> bool:
        return identity_of(name) in (None, self._earlier.get(name))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Making a folder is atomic on every shared file system, which flock is not. A lock that
        stays for long was left by a command that was killed, and is taken over."""
        lock = self.main.with_name(f".{self.main.name}.lock")
        deadline = time.monotonic() + _SECONDS_FOR_LOCK
        while time.monotonic() < deadline:
            with contextlib.suppress(FileExistsError):
                lock.mkdir()
                break
            time.sleep(0.01)
        try:
            yield
        finally:
            with contextlib.suppress(FileNotFoundError):
                lock.rmdir()
