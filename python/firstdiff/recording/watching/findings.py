"""Writes the bundle of a finding, which holds that one layer."""

from __future__ import annotations

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

from firstdiff.base.channel import Message
from firstdiff.base.errors import Error
from firstdiff.base.files import identity_of, require_writable_folder
from firstdiff.base.rank import own_rank
from firstdiff.base.verdicts import has_finding
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.connection import Connection, Written
from firstdiff.recording.stream.script_line import line_text


class FindingWriter:
    """Raises Error at once if the bundle could not be written, since the finding may take hours."""

    def __init__(self, path: str, force: bool, children: ChildrenNotice) -> None:
        self._path = Path(path).absolute()  # The script may change its folder.
        self._shown = Path(path)
        self._children = children
        if self._path.is_dir():
            raise Error(f"cannot write {path}: it is a folder")
        if self._path.exists() and not force:
            raise Error(f"{path} exists; replace it with force=True or --force")
        require_writable_folder(path)
        self._replaceable = identity_of(self._path)
        self.written: Written | None = None
        self.found_at: float | None = None
        self.whole_report: Message = {}
        self.on_written: Callable[[], None] = lambda: None

    def write(
        self, add_layer: Callable[[Connection], None], notes: list[str], outline: Written
    ) -> None:
        """A later finding replaces the one before it. `outline` serves if no bundle can."""
        found_at = time.time()
        if identity_of(self._path) not in (None, self._replaceable):
            # Another process of the job has a finding too.
            rank = own_rank()
            label = f"process{os.getpid()}" if rank is None else f"rank{rank}"
            self._path = self._path.with_name(f"{self._path.stem}.{label}{self._path.suffix}")
            self._replaceable = None
        is_ours = self._replaceable is not None and identity_of(self._path) == self._replaceable
        path = self._shown if self._shown.absolute() == self._path else self._path
        try:
            self.written = self._bundle({"path": str(path), "force": is_ours}, add_layer, notes)
        except (Error, OSError, ValueError) as error:
            self.written = outline._replace(
                report=f"{outline.report}No bundle of it was written: {error}\n"
            )
        self._replaceable, self.found_at = identity_of(self._path), found_at
        self.on_written()

    def _bundle(
        self, opening: Message, add_layer: Callable[[Connection], None], notes: list[str]
    ) -> Written:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            connection = Connection(
                {**opening, "json": str(report), "command": "watch"}, self._children, is_brief=True
            )
            with connection.ending_on_error():
                add_layer(connection)
            connection.notes += notes
            written = connection.close(is_cut_short=False)
            if not has_finding(written.summary):
                raise Error(written.report.strip())
            self.whole_report = json.loads(report.read_bytes())
        return written


def outline_of(layer: str, place: Any, verdict: str, value: str | None) -> Written:
    """What is known of a finding without its bundle. `value` is "nan" or "inf" if it made one."""
    step, module, line, node, _ = place
    where = {"layer": layer, "index": None, "step": step, "module": module, "node": node or None}
    where.update(source=line_text(line) or None, rank=own_rank())
    is_fault = verdict not in ("rounding", "incomplete")
    summary = {
        "first_divergence": {**where, "verdict": verdict, "side": "capture"} if is_fault else None,
        "first_nan": {**where, "value": value, "cause": "kernel" if is_fault else "unknown"}
        if value
        else None,
    }
    what = f"is {verdict}" if is_fault else f"made {value}"
    return Written(verdict, f"{layer} {what}, at {where['source']} in step {step}.\n", summary)
