"""The fixture firstdiff_snapshot."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Iterable

import pytest

from firstdiff.base.errors import Error
from firstdiff.base.verdicts import LEVELS
from firstdiff.commands.judging import compare
from firstdiff.commands.report import Report
from firstdiff.pytest_plugin import SNAPSHOT_NEWS
from firstdiff.pytest_plugin.files import failure_path, snapshot_path
from firstdiff.pytest_plugin.messages import kept_text, shortened
from firstdiff.recording.session.recording import Recording
from firstdiff.recording.session.session import as_list

if TYPE_CHECKING:
    import torch

    from firstdiff.commands.invocation import Files

_UPDATE_HINT = "If this run is right, --firstdiff-update makes it the snapshot."


def _failure(headline: str, details: str) -> BaseException:
    return pytest.fail.Exception(f"firstdiff: {headline}\n\n{details}", pytrace=False)


class Snapshots:
    """The snapshots of one test. It is a plugin while that runs, to learn of the outcome."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._blocks: dict[str, Snapshot] = {}
        self._unnamed = 0
        self._has_test_passed = True

    def __call__(
        self,
        model: torch.nn.Module | None = None,
        *,
        name: str | None = None,
        weights: Files = (),
        steps: str | int | range | slice | None = None,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        fail_on: str = "precision",
        allow_nan: bool = False,
    ) -> Snapshot:
        """A `with` block that fails the test unless it computes what its snapshot did.

        name:      tells the blocks of one test apart. Without it, they are numbered.
        fail_on:   as for firstdiff.compare.
        allow_nan: lets a run that makes a NaN or an infinity become the snapshot.

        The other arguments are those of firstdiff.record.
        """
        if fail_on not in LEVELS:
            raise ValueError(f"fail_on is {fail_on!r}; expected one of {', '.join(LEVELS)}")
        if not name:
            self._unnamed += 1
            name = "" if self._unnamed == 1 else str(self._unnamed)
        if name in self._blocks:
            raise ValueError(f"this test already has a snapshot called {name!r}")
        # The block may change the working folder.
        files = [str(Path(it).absolute()) for it in as_list(weights)]
        recording = Recording(
            failure_path(self._item, name, "run"),
            model,
            keep="digest" if self._item.config.getoption("firstdiff_update") else "full",
            steps=steps,
            weights=files,
            include=include,
            exclude=exclude,
            force=True,
            quiet=True,
        )
        path = snapshot_path(self._item, name)
        self._blocks[name] = Snapshot(self._item, path, recording, files, fail_on, allow_nan)
        return self._blocks[name]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_test_passed &= report.passed

    def finish(self) -> None:
        """Snapshots are written only now, since the test's own assertions come after a block."""
        if self._has_test_passed and not all(it.has_begun for it in self._blocks.values()):
            pytest.fail("firstdiff_snapshot(...) compares nothing without `with`", pytrace=False)
        for block in self._blocks.values():
            block.finish(self._has_test_passed)


class Snapshot:
    """One block. `path` is its snapshot, and `report` is the comparison once it has been made."""

    def __init__(
        self,
        item: pytest.Item,
        path: Path,
        recording: Recording,
        weights: list[str],
        fail_on: str,
        allow_nan: bool,
    ) -> None:
        self.path = path
        self.report: Report | None = None
        self.has_begun = False
        self._is_fit_to_store = False
        self._item, self._recording, self._bundle = item, recording, Path(recording.path)
        self._weights, self._fail_on, self._allow_nan = weights, fail_on, allow_nan
        self._updates = item.config.getoption("firstdiff_update")

    def __enter__(self) -> Snapshot:
        if self.has_begun:
            raise ValueError("each block needs its own call of firstdiff_snapshot(...)")
        self.has_begun = True
        if not self._updates and not self.path.exists():
            raise _failure("there is no snapshot", f"--firstdiff-update writes {self.path}")
        if self._bundle.exists():  # An earlier run's bundle must not pass for this run's.
            self._bundle.unlink()
        self._recording.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._recording.__exit__(kind, error, traceback)
        if error is not None:
            ending = "The block did not finish, so its snapshot was neither compared nor written."
            self._item.add_report_section("call", "firstdiff", ending + self._kept("check"))
            return
        if not self._bundle.exists():
            raise _failure("the block could not be recorded", self._recording.report)
        if self._updates:
            self._require_healthy_run()
            self._is_fit_to_store = True
        else:
            self.report = self._comparison()
            self._require_same_as_snapshot(self.report)
            self._bundle.unlink()

    def finish(self, has_test_passed: bool) -> None:
        if self._is_fit_to_store and has_test_passed:
            self._store()
            self._tell(f"wrote {self.path} ({self.path.stat().st_size:,} bytes)")
        elif self._is_fit_to_store:
            self._tell(f"did not write {self.path}: the test did not pass. Kept {self._bundle}")

    def _comparison(self) -> Report:
        try:
            return compare(self.path, self._bundle, weights=self._weights, fail_on=self._fail_on)
        except Error as error:
            refusal = f"{error}{self._kept('check')}\n{_UPDATE_HINT}"
            raise _failure("the run cannot be compared with its snapshot", refusal) from None

    def _require_same_as_snapshot(self, report: Report) -> None:
        if not report.passed:
            kept = self._kept("compare", str(self.path))
            raise _failure(
                f"the comparison with the snapshot is {report.verdict}",
                "Here `capture` is the snapshot, and `replay` is this run.\n\n"
                f"{shortened(str(report))}{kept}\n{_UPDATE_HINT}",
            )
        decision = report.get("first_changed_decision")
        if decision:
            self._tell(
                f"{self._item.nodeid}: {decision.layer!r} now gives {decision.replay} instead of "
                f"{decision.capture}, which is within rounding"
            )

    def _require_healthy_run(self) -> None:
        summary = self._recording.summary()
        # One run has no bits to differ from.
        has_passed = summary["passes"]["wrong" if self._fail_on == "wrong" else "precision"] == 0
        if not has_passed or (summary["first_nan"] and not self._allow_nan):
            reason = "makes a NaN or an infinity" if has_passed else f"is {summary['verdict']}"
            hint = "\nallow_nan=True accepts such a run." if has_passed else ""
            raise _failure(
                f"the snapshot is not written, since this run {reason}",
                shortened(self._recording.report) + self._kept("check") + hint,
            )

    def _store(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # The old snapshot stays until the new one is whole.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path.parent) as folder:
            Path(shutil.copy(self._bundle, folder)).replace(self.path)
        self._bundle.unlink()

    def _kept(self, *command: str) -> str:
        weights = [f"--weights={it}" for it in self._weights]
        return kept_text(self._bundle, *command, str(self._bundle), *weights)

    def _tell(self, news: str) -> None:
        self._item.add_report_section("call", SNAPSHOT_NEWS, news)
