"""firstdiff.record."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Callable, ContextManager, Iterable, Iterator

from firstdiff.base.channel import Message
from firstdiff.base.errors import Error, cuts_short, error_text
from firstdiff.base.rank import own_rank
from firstdiff.base.verdicts import EXIT_INCOMPLETE, FINDINGS, LEVELS, has_finding
from firstdiff.recording.session.session import Session, as_list
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.steps import chosen_steps

if TYPE_CHECKING:
    import torch

    from firstdiff.recording.stream.places import Places

_MOST_NODES = 1 << 20


class Recording(Session):
    """Records and judges every operator that runs in the `with` block, into the bundle `path`.

    model:    gives the layers their modules' names. Each call of it is a step.
    keep:     "digest" stores digests and samples in place of the outputs.
    steps:    records only these steps, counted from 0: "3:5" or range(3, 5) for steps 3 and 4.
    weights:  safetensors or npz files. The weights that they hold are left out of the bundle.
    include:  records only these modules and those within them; names may have * and ?.
    exclude:  leaves those out.
    force:    replaces the bundle if it exists.
    quiet:    does not print the findings to stderr.
    json:     a file for the report as JSON.

    After the block, `verdict` and `report` have the referee's findings.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: torch.nn.Module | None = None,
        *,
        keep: str = "full",
        steps: str | int | range | slice | None = None,
        weights: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        force: bool = False,
        quiet: bool = False,
        json: str | os.PathLike[str] | None = None,
    ) -> None:
        if keep not in ("full", "digest"):
            raise ValueError(f"keep is {keep!r}; expected 'full' or 'digest'")
        super().__init__(path, model, (include, exclude), quiet, json)
        self._steps = chosen_steps(steps)
        self._opening = {"path": self.path, "keep": keep, "force": force, "json": self._json}
        self._opening.update(command="capture", weights=list(map(os.fspath, as_list(weights))))
        self._findings: Message = {}
        self._has_begun = False
        self.on_work: Callable[[], None] = lambda: None  # Called before the first layer.
        self.on_closed: Callable[[], None] = lambda: None  # With `steps`, before the block ends.

    def summary(self) -> Message:
        passes = dict.fromkeys(LEVELS, EXIT_INCOMPLETE)
        unknown = dict.fromkeys([*FINDINGS, "coverage", "found_at"])
        return {
            **unknown,
            "verdict": self.verdict,
            "rank": own_rank(),
            "passes": passes,
            **self._findings,
        }

    def _open(self) -> None:
        self.verdict, self._has_begun = None, False
        self._connection = Connection(
            {**self._opening, "is_provisional": self.follows_children}, self._children
        )

    def _attach(self) -> ContextManager[None]:
        from firstdiff.recording.session.attach import attached
        from firstdiff.recording.stream.places import Places

        places = Places(self._model, _MOST_NODES)
        steps, counter = self._steps, places.names.steps
        return attached(
            places.names,
            lambda modes_below: self._recording(places, modes_below),
            lambda: steps is None or (counter.step is not None and counter.step in steps),
            lambda: self._close(None),  # The job may go on for days.
        )

    @contextlib.contextmanager
    def _recording(self, places: Places, modes_below: int) -> Iterator[None]:
        from firstdiff.recording.intercept.taken_gradients import noting_gradients
        from firstdiff.recording.intercept.taken_reads import noting_reads
        from firstdiff.recording.intercept.taken_returns import noting_returns
        from firstdiff.recording.session.attach import has_modes
        from firstdiff.recording.stream.recorder import Recorder
        from firstdiff.recording.stream.routine_recorder import RoutineRecorder

        self._has_begun = True
        given = self._connection, places, self._selection
        recorder = RoutineRecorder(*given) if has_modes() else Recorder(*given, sees_all=False)
        recorder.on_work = self.on_work
        with contextlib.ExitStack() as stack:
            stack.push(lambda _kind, error, _traceback: recorder.finish(cuts_short(error)))
            if isinstance(recorder, RoutineRecorder):
                from firstdiff.recording.intercept.recording_mode import recording_operators

                stack.enter_context(recording_operators(recorder, self._children, modes_below))
            else:
                from firstdiff.recording.intercept.hooks import recording_modules

                stack.enter_context(recording_modules(recorder))
            for noting in (noting_returns, noting_reads, noting_gradients):
                stack.enter_context(noting(recorder))
            yield

    def _list_unseen(self, name: str, what: str, reason: str) -> None:
        self._connection.list_unseen(name, what, reason)

    def _close(self, error: BaseException | None) -> None:
        if self.verdict is not None or self._children.is_forked():
            return
        connection = self._connection
        if self._steps is not None and not self._has_begun:
            reason = f"the model was not called {self._steps.start + 1} times on this thread"
            self._list_unseen(f"step {self._steps.start}", "step", reason)
        else:
            self._list_omissions()
        connection.notes += self._selection.notes()
        if error is not None and (isinstance(error, Exception) or cuts_short(error)):
            connection.notes.append(f"the script raised {error_text(error)}")
        is_lost = False
        try:
            self.verdict, self.report, self._findings = connection.close(cuts_short(error))
        except Error as loss:
            self.verdict, self.report = "incomplete", f"firstdiff: no bundle was written: {loss}\n"
            is_lost = True
        else:
            if has_finding(self._findings):
                self._findings["found_at"] = time.time()
        if not self._quiet or is_lost:
            print(self.report, end="", file=sys.stderr)
        self.on_closed()


record = Recording
