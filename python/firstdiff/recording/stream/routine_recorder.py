"""The recorder of a dispatch mode, which does not wait for routine calls (routines.py)."""

from __future__ import annotations

import threading
from typing import Any, Callable

from firstdiff.calls import schemas
from firstdiff.calls.call import Call
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.described_calls import DescribedCall
from firstdiff.recording.stream.interrupts import InterruptsDeferred, has_only_ctrl_c
from firstdiff.recording.stream.places import Places, layer_name, naming_of
from firstdiff.recording.stream.recorder import Recorder, weight_names
from firstdiff.recording.stream.routines import BareCall, Routine, Routines
from firstdiff.recording.stream.selection import Selection
from firstdiff.tensors.memory import is_capturing

_FRAMES_OF_ROUTINE = 4  # From _begin_routine() up to __torch_dispatch__().


class RoutineRecorder(Recorder):
    def __init__(self, connection: Connection, places: Places, selection: Selection) -> None:
        super().__init__(connection, places, selection, sees_all=True)
        self.routines = Routines(self._storages)

    def _note_passed(self, call: Call, described: DescribedCall, returned: Any, end: bytes) -> None:
        # A full bundle must hold every input of an operator that crashes.
        if (
            self._connection.keeps_digests
            and described.is_translated
            and not (described.is_random or call.composite or described.wants_kernel_names())
        ):
            self.routines.learn(call, returned, described.text, end)

    def bare_call(self, name: str, args: Any, kwargs: Any) -> BareCall:
        return BareCall(self._storages, name, args, kwargs)

    def wait_before_exit(self) -> None:
        """It takes no lock, since a watchdog's thread may be ending a script that hangs."""
        if self.is_live():
            self._session.wait_before_exit()

    def run_routine(
        self, operator: Any, name: str, function: Callable[[], Any], args: Any, kwargs: Any
    ) -> Any:
        """As run(), but unless the call is routine it does nothing, and returns NotImplemented."""
        if not self.is_live():
            return NotImplemented
        if self.routines.writes[name] or not has_only_ctrl_c():
            with InterruptsDeferred(), self._lock:
                return self._run_routine(operator, name, function, args, kwargs, BaseException)
        # Deferring takes two system calls. It is needless here, since after Ctrl-C the script does
        # not get the result, and the call has left no trace.
        with self._lock:
            try:
                return self._run_routine(operator, name, function, args, kwargs, Exception)
            except KeyboardInterrupt:
                self._running_on = None
                with self._connection.ending_on_error():
                    self._session.drop_call()
                raise

    def _run_routine(
        self,
        operator: Any,
        name: str,
        function: Callable[[], Any],
        args: Any,
        kwargs: Any,
        handled: type[BaseException],
    ) -> Any:
        try:
            begun = self._begin_routine(name, args, kwargs)
        except handled as error:
            self._connection.end_after(error)
            return NotImplemented
        if begun is None:
            return NotImplemented
        bare, routine = begun
        self._running_on = threading.get_ident()
        try:
            returned = function()
        except handled as error:
            self._abandon(error)
            raise
        self._running_on = None
        try:
            if bare.key_of_results(returned) != routine.results or not self._session.hand_over(
                routine.end, bare.packed
            ):
                with InterruptsDeferred():
                    call = schemas.bind(operator, args, kwargs)
                    described = DescribedCall(self._signatures, self._storages, call, random=False)
                    self._end(call, described, returned, [])
        except handled as error:
            self._connection.end_after(error)
        return returned

    def _begin_routine(self, name: str, args: Any, kwargs: Any) -> tuple[BareCall, Routine] | None:
        try:
            bare = BareCall(self._storages, name, args, kwargs)
        except Exception:  # run() will list it, with the reason.
            return None
        routine = self.routines.by_key.get(bare.key)
        if routine is None or (bare.stream and is_capturing()):
            return None
        place, selection = self.places.here(_FRAMES_OF_ROUTINE), self._selection
        if not (selection.takes_all or (selection.matches(place[1]) and selection.takes(place[1]))):
            return None
        layer = layer_name(place, routine.operator)
        naming = naming_of(place, layer, weight_names(self.places, layer, bare.tensors))
        self._count_call(bare.storages)
        return (
            (bare, routine)
            if self._session.begin_routine(routine.begin, naming, bare.packed)
            else None
        )
