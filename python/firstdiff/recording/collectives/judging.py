"""Runs the program's collectives, and hands the chosen ones to a recorder or watcher as layers."""

from __future__ import annotations

import contextlib
import functools
import random
import threading
import weakref
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.errors import UnsupportedError, reason_of
from firstdiff.calls.operator_table import row_of
from firstdiff.recording.collectives.history import History
from firstdiff.recording.collectives.meeting import Meeting, MeetingPlace
from firstdiff.recording.collectives.operators import FORMS, Collective
from firstdiff.recording.collectives.windows import Share, Windows
from firstdiff.recording.stream.observer import Observer


class Collectives:
    """No error of its own reaches the program: the call is then listed as not judged."""

    def __init__(self, observer: Observer, judges_all: bool) -> None:
        self._observer, self._judges_all = observer, judges_all
        self._histories: weakref.WeakKeyDictionary[Any, History] = weakref.WeakKeyDictionary()
        self._places: weakref.WeakKeyDictionary[Any, MeetingPlace] = weakref.WeakKeyDictionary()
        self._thread = threading.local()

    def note_coalescing(self, has_begun: bool) -> None:
        """While a thread coalesces, NCCL launches nothing, so there is no result to wait for."""
        self._thread.is_coalescing = has_begun

    def leave(self) -> None:
        """Call this if this rank stops early. At the program's end, the store may be gone."""
        for place in list(self._places.values()):
            with contextlib.suppress(UnsupportedError):
                place.leave()

    def run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes the call of an operator for which is_collective() holds."""
        launch = functools.partial(func, *args, **kwargs)
        name, operands = func._schema.name, [args, *kwargs.values()]
        if row_of(name).kind == "idle":
            return launch()
        what = FORMS[name].kind.name if name in FORMS else name.partition("::")[2].strip("_")
        collective = None
        with self._listing_errors(what):
            if name not in FORMS:
                raise UnsupportedError("firstdiff does not judge this kind of communication")
            described = Collective(func, args, kwargs)
            if described.group not in self._histories:
                self._histories[described.group] = History()
            is_sampled = self._histories[described.group].count(described.signature())
            collective = described
        if collective is None:
            returned = launch()
            self._observer.expect_change([operands, returned])
            return returned
        if is_sampled or self._judges_all:
            return self._run_chosen(collective, launch)
        self._observer.list_unseen(f"some calls of {what}", "they were not in the sample")
        return self._leave_running(collective, launch())

    def _leave_running(self, collective: Collective, returned: Any) -> Any:
        written = collective.written(returned)
        self._observer.expect_change(written)
        if collective.may_be_left_running():
            self._histories[collective.group].leave_running(written)
        return returned

    def _run_chosen(self, collective: Collective, launch: Callable[[], Any]) -> Any:
        """Waits for the call only once all ranks have come to it. Before that, a rank may need
        something that this one does later, and waiting would be a deadlock."""
        what, meeting, share = collective.kind.name, None, None
        stack = contextlib.ExitStack()
        try:
            with self._listing_errors(what):
                meeting = stack.enter_context(self._meeting(collective))
                share = self._share_before(collective)
            returned = launch()
            if meeting is None or share is None or not self._wait(collective, returned, meeting):
                return self._leave_running(collective, returned)
            self._observer.expect_change(collective.written(returned))
            with self._listing_errors(what):
                share = share._replace(result=collective.copy_result(returned))
                self._judge(collective, Windows(meeting, what, collective.reduction, share))
                meeting.end()
            return returned
        finally:
            with self._listing_errors(what):
                stack.close()

    def _meeting(self, collective: Collective) -> Any:
        group, backend = collective.group, collective.backend()
        if not backend.name().startswith(("gloo", "nccl")):
            raise UnsupportedError("firstdiff judges only the collectives of gloo and NCCL")
        if group not in self._places:
            store = torch.distributed.distributed_c10d._get_process_group_store(group)
            self._places[group] = MeetingPlace(store, group.rank(), group.size())
        name = f"{self._histories[group].calls}-{collective.kind.name}-{collective.reduction}"
        # Ranks that began to count at different calls would take two calls for one. Usually the
        # later call then cannot end during the meeting, but NCCL's root does not wait for others.
        if collective.has_root() and backend.name().startswith("nccl"):
            name += f"-{group._get_sequence_number_for_group()}"
        return self._places[group].meeting(name)

    def _share_before(self, collective: Collective) -> Share:
        if getattr(self._thread, "is_coalescing", False):
            raise UnsupportedError("it is launched later, together with other calls")
        given = collective.copy_given()
        history = self._histories[collective.group]
        is_unsettled = bool(given) and history.may_be_running_on(collective.given)
        return Share(given, {}, collective.factor(), is_unsettled, self._judges_all)

    def _wait(self, collective: Collective, returned: Any, meeting: Meeting) -> bool:
        """Returns whether the call has ended on this rank, with all ranks at the meeting."""
        have_arrived = False
        with self._listing_errors(collective.kind.name):
            meeting.await_arrivals(lambda: collective.has_begun_everywhere(returned))
            have_arrived = True
        if have_arrived and not collective.wait(returned):
            self._observer.list_unseen(collective.kind.name, "it failed")
            return False
        return have_arrived

    def _judge(self, collective: Collective, windows: Windows) -> None:
        disputed = windows.disputed()
        varying = random.Random(self._histories[collective.group].calls).randrange(windows.count)
        chosen = range(windows.count) if windows.all_are_wanted else disputed[:1] or [varying]
        for window in chosen:
            layer = windows.layer(window)
            if layer is not None:
                # As for a random layer, a replay must take the results from the bundle.
                self._observer.run(layer[0], layer[1].copy, random=True)
        # Equal digests show that a copy is right, but not that a sum is.
        if len(chosen) < (len(disputed) if collective.reduction == "copy" else windows.count):
            reason = "a sample takes only a few megabytes of it, apart from comparing the ranks"
            self._observer.list_unseen(f"the rest of a large {collective.kind.name}", reason)

    @contextlib.contextmanager
    def _listing_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._observer.list_unseen(what, reason_of(error))
