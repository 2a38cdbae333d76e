"""One command of the firstdiff program, which can be run again later."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, NamedTuple, Union

from firstdiff.base.errors import Error
from firstdiff.base.files import identity_of
from firstdiff.base.program import find_program
from firstdiff.base.verdicts import EXIT_FAILURE, EXIT_INCOMPLETE, EXIT_USAGE

if TYPE_CHECKING:
    File = Union[str, os.PathLike[str]]
    Files = Union[File, Iterable[File]]


def path_word(file: File) -> str:
    """A word that the program takes for this file, and never for an option or for stdout."""
    path = os.fsdecode(file)
    if not path:
        raise Error("the name of a file is empty")
    return path if path[0].isalnum() or path[0] in "./" else f"./{path}"


def option_words(options: Mapping[str, Any]) -> list[str]:
    """True is a flag, None and False are nothing, and a list repeats its option."""
    words = []
    for name, given in options.items():
        option = "--" + name.replace("_", "-")
        if given is True:
            words.append(option)
        elif given is not None and given is not False:
            is_many = isinstance(given, Iterable) and not isinstance(given, (str, bytes))
            for value in given if is_many else [given]:
                text = os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)
                if not text:  # The program would take the next word for the value.
                    raise Error(f"{name} is empty")
                words.append(f"{option}={text}")
    return words


class Result(NamedTuple):
    exit_code: int
    text: str


class Invocation:
    """It keeps the working folder and the environment that it was made in."""

    def __init__(self, command: str, bundles: Iterable[File], options: Mapping[str, Any]) -> None:
        paths = list(map(path_word, bundles))
        self._words = [find_program(), command, *paths, *option_words(options)]
        self._folder = Path.cwd()
        self._environment = {"FIRSTDIFF_PYTHON": sys.executable, **os.environ}
        self._identities = {path: self._identity(path) for path in paths}

    def _identity(self, path: str) -> tuple[int, int] | None:
        try:
            return identity_of(self._folder / path)
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from None

    def run(self, **options: Any) -> Result:
        """Raises Error unless the program reached a result, from the bundles as they first were."""
        for path, identity in self._identities.items():
            if self._identity(path) != identity:
                raise Error(f"{path} has been replaced or removed since it was first read")
        try:
            done = subprocess.run(
                [*self._words, *option_words(options)],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise Error(f"cannot start {self._words[0]}: {error.strerror}") from None
        if done.returncode in (0, EXIT_FAILURE, EXIT_INCOMPLETE):
            print(done.stderr, end="", file=sys.stderr)
            return Result(done.returncode, done.stdout)
        message = done.stderr.strip()
        if done.returncode != EXIT_USAGE:
            raise Error(f"the firstdiff program ended with status {done.returncode}\n{message}")
        own_name = "firstdiff: "
        raise Error(message[len(own_name) :] if message.startswith(own_name) else message)
