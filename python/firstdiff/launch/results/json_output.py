"""Where --json goes."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from firstdiff.base.channel import Message
from firstdiff.base.errors import Error
from firstdiff.launch.results.places import Places


def _is_replaceable(file: Path) -> bool:
    """An earlier report or other text is. A script, a JSON model or data is not."""
    with file.open("rb") as stream:
        start = stream.read(1 << 16)
    is_model = start.lstrip().startswith(b"{") and b'"schema"' not in start and b'"layers"' in start
    return not (file.suffix == ".py" or start.startswith(b"#!") or b"\0" in start or is_model)


class JsonOutput:
    """Raises Error at once if the report could not be written there."""

    def __init__(self, name: str) -> None:
        self._name, file = name, Path(name)
        self._places: Places | None = None
        if name == "-":
            return
        if file.is_dir():
            raise Error(f"--json {name} is a folder")
        is_stream = name.startswith(("/dev/std", "/dev/fd/")) or (
            file.exists() and not file.is_file()
        )
        if not os.access(file if is_stream else file.parent, os.W_OK):
            raise Error(f"cannot write the report to {name}")
        if not is_stream:
            if file.exists() and not _is_replaceable(file):
                raise Error(f"--json would replace {name}, which is not a report")
            self._places = Places(file)

    def write(self, report: Message, label: str) -> None:
        """If another node has written its report there, this one goes beside it, under `label`."""
        text = json.dumps(report, separators=(",", ":")) + "\n"
        if self._name == "-":
            print(text, end="", flush=True)
        elif self._places is None:
            Path(self._name).write_text(text)
        else:
            whole = self._places.provisional()
            whole.write_text(text)
            written = self._places.move(whole, label, may_be_main=True)
            if written != self._places.main:
                print(f"Wrote {written}, since another run wrote {self._name}", file=sys.stderr)
