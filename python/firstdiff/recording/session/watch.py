"""firstdiff.watch."""

from __future__ import annotations

import contextlib
import json as json_text
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Callable, ContextManager, Iterable, Iterator

from firstdiff.base.channel import Message
from firstdiff.base.files import require_writable_folder
from firstdiff.base.rank import own_rank
from firstdiff.base.verdicts import FINDINGS, empty_report
from firstdiff.core.library import library
from firstdiff.recording.session.session import Session
from firstdiff.recording.watching.coverage import (
    conclusion_text,
    coverage_text,
    merged,
    no_coverage,
)
from firstdiff.recording.watching.findings import FindingWriter

if TYPE_CHECKING:
    import torch

    from firstdiff.recording.watching.watcher import Watcher

_MOST_NODES = 1 << 15


class Watch(Session):
    """Watches the `with` block, and writes the bundle `path` only for a fault or a NaN.

    model:    gives the layers their modules' names. Each call of it is a step.
    judge:    "sample" has the referee judge each signature's first call and a few later ones, and
              "all" every call. Every call is checked for NaNs and infinities.
    include:  watches only these modules and those within them; names may have * and ?.
    exclude:  leaves those out.
    force:    replaces the bundle if it exists.
    quiet:    does not print the finding and the coverage to stderr.
    json:     a file for the report as JSON.

    After the block, `verdict` and `report` have the finding and the coverage.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: torch.nn.Module | None = None,
        *,
        judge: str = "sample",
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        force: bool = False,
        quiet: bool = False,
        json: str | os.PathLike[str] | None = None,
    ) -> None:
        if judge not in ("sample", "all"):
            raise ValueError(f"judge is {judge!r}; expected 'sample' or 'all'")
        super().__init__(path, model, (include, exclude), quiet, json)
        self._judges_all, self._force = judge == "all", force
        self._watcher: Watcher | None = None
        self._unseen: list[str] = []
        self.on_finding: Callable[[], None] = lambda: None

    @property
    def first_nan(self) -> Message | None:
        """A NaN of the mathematics is no fault of a kernel, so `verdict` does not show it."""
        nan: Message | None = self.summary()["first_nan"]
        return nan

    @property
    def finding_text(self) -> str:
        """The report without the coverage, as soon as there is a finding."""
        return self._findings.written.report if self._findings.written else ""

    def settle(self) -> None:
        """Call this before summary() if the process will end without leaving the block."""
        if self._watcher is not None:
            self._watcher.settle()

    def summary(self) -> Message:
        own = no_coverage() if self._watcher is None else self._watcher.coverage()
        coverage = merged([own, {"not_judged": self._unseen}])
        written = self._findings.written
        verdict = "rounding" if coverage["calls"] > 0 else "incomplete"
        findings = written.summary if written else {}
        return {
            "verdict": written.verdict if written and findings.get("first_divergence") else verdict,
            "first_divergence": findings.get("first_divergence"),
            "first_nan": findings.get("first_nan"),
            "coverage": coverage,
            "rank": own_rank(),
            "found_at": self._findings.found_at,
            "passes": None,
        }

    def _open(self) -> None:
        library()
        if self._json:
            require_writable_folder(self._json)
        self._findings = FindingWriter(self.path, self._force, self._children)
        self._findings.on_written = self._announce

    def _attach(self) -> ContextManager[None]:
        from firstdiff.recording.session.attach import attached, has_modes

        if not has_modes():
            self._list_unseen("everything", "", "watching needs PyTorch 1.13 or later")
            return contextlib.nullcontext()
        from firstdiff.recording.stream.places import Places
        from firstdiff.recording.watching.watcher import Watcher

        places = Places(self._model, _MOST_NODES)
        watcher = Watcher(
            self.path, places, self._selection, self._judges_all, self._findings, self._children
        )
        self._watcher = watcher
        return attached(
            places.names, lambda below: self._watching(watcher, below), watcher.is_needed
        )

    @contextlib.contextmanager
    def _watching(self, watcher: Watcher, modes_below: int) -> Iterator[None]:
        from firstdiff.recording.watching.watching_mode import WatchingMode

        try:
            with WatchingMode(watcher, self._children).installed(modes_below):
                yield
        finally:
            watcher.finish()

    def _list_unseen(self, name: str, what: str, reason: str) -> None:
        if self._watcher is None or not self._selection.takes_all or what != "module":
            self._unseen.append(f"{name}: {reason}")

    def _announce(self) -> None:
        if not self._quiet and self._findings.written:
            print(self._findings.written.report, end="", file=sys.stderr, flush=True)
        self._write_json()
        self.on_finding()

    def _write_json(self) -> None:
        if not self._json:
            return
        summary = self.summary()
        report = empty_report("watch")
        report.update(self._findings.whole_report)
        report.update({key: summary[key] for key in ("verdict", *FINDINGS, "coverage")})
        partial = Path(f"{self._json}.{os.getpid()}.partial")
        try:
            partial.write_text(json_text.dumps(report, indent=1) + "\n")
            partial.replace(self._json)
        except OSError as error:
            print(f"firstdiff: cannot write {self._json}: {error.strerror}", file=sys.stderr)

    def _close(self, error: BaseException | None) -> None:
        self._list_omissions()
        self._unseen += self._selection.notes()
        summary = self.summary()
        self.verdict = summary["verdict"]
        ending = coverage_text(summary["coverage"]) + conclusion_text(summary)
        self.report = self.finding_text + ending
        self._write_json()
        if not self._quiet:
            print(ending, end="", file=sys.stderr)


watch = Watch
