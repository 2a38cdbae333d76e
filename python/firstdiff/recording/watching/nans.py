"""Decides which of the guard's catches is the finding.

A kernel's NaN is one at once. Any other waits for the calls after it, since much code makes a NaN
or an infinity and masks it in the next line, as PyTorch's own gradient of a norm does at 0.
"""

from __future__ import annotations

from typing import Callable

from firstdiff.core.library import HAS_INFINITY, HAS_NAN
from firstdiff.recording.stream.places import Place, nowhere
from firstdiff.recording.watching.guard import Catch, Guard
from firstdiff.recording.watching.judge import Judge
from firstdiff.recording.watching.recent_calls import FOLLOWED_CALLS, RecentCalls
from firstdiff.recording.watching.saved_call import SavedCall

_MOST_WAITING = 8


def site_of(place: Place) -> tuple[object, ...]:
    """The line and autograd's node. It stands for that line in every module and step."""
    return place[2:4]


class Nans:
    def __init__(
        self,
        guard: Guard,
        recent: RecentCalls,
        judge: Judge,
        list_unseen: Callable[[str, str], None],
    ) -> None:
        self._guard, self._recent, self._judge = guard, recent, judge
        self._list_unseen = list_unseen
        self.waiting: list[SavedCall] = []
        self._removed: SavedCall | None = None  # The latest NaN that seemed to do no harm.
        self._infinity: SavedCall | None = None  # The first of the latest step that had one.
        self._written: SavedCall | None = None
        self.has_asked_for_nan = False

    def due_at(self) -> int | None:
        """The serial number from which on settle() has something to decide."""
        if not self.waiting:
            return None
        return 0 if len(self.waiting) >= _MOST_WAITING else self.waiting[0].serial + FOLLOWED_CALLS

    def take_catches(self, here: Place) -> None:
        while True:
            taken = [(catch, self._saved(catch)) for catch in self._guard.catches()]
            if not taken or self._guard.rearm():
                break
        for catch, saved in taken:
            if self._judge.has_last_finding:
                return
            if saved is None:
                value, reason = (
                    _value_of(catch.made == HAS_NAN),
                    "it was reported too late to tell where",
                )
                self._judge.keep_without_operands(
                    "unseen::an earlier operator", nowhere(here[0]), -1, value, reason
                )
                self._judge.has_last_finding = catch.made == HAS_NAN
            elif not self._was_asked_for(saved) and self._write(saved, only_if_fault=True):
                self.waiting.append(saved)

    def _saved(self, catch: Catch) -> SavedCall | None:
        call = self._recent.find(catch.serial)
        return None if call is None else SavedCall(call, catch)

    def _was_asked_for(self, saved: SavedCall) -> bool:
        operator, call = saved.signature.operator, self._recent.find(saved.serial)
        if operator.is_sum and saved.had & HAS_NAN and self.has_asked_for_nan:
            _ignore(saved)
            return True
        return operator.is_cast and call is not None and self._recent.reads_fresh_memory(call)

    def settle(self, serial: int | None) -> None:
        """Decides those that are due at this serial number, or else all."""
        while self.waiting and not self._judge.has_last_finding:
            if serial is not None and serial < (self.due_at() or 0):
                return
            saved = self.waiting.pop(0)
            if self._recent.is_removed(saved.serial, saved.is_nan, self._guard.made_by):
                self._take_removed(saved)
            elif saved.is_nan:
                origin = self._origin_of(saved)
                self._judge.has_last_finding = origin is self._written or self._write(origin)
            else:
                self._take_infinity(saved)
        self.waiting.clear()

    def _origin_of(self, nan: SavedCall) -> SavedCall:
        earlier = (
            self._removed
            if nan.had & HAS_NAN
            else self._infinity
            if nan.had & HAS_INFINITY
            else None
        )
        return earlier if earlier is not None and earlier.place[0] == nan.place[0] else nan

    def _take_removed(self, saved: SavedCall) -> None:
        _ignore(saved)
        self._removed = saved if saved.is_nan else self._removed
        _, _, (file, line), node, _ = saved.place
        what = f"{'NaNs' if saved.is_nan else 'infinities'} from {saved.signature.operator.name}"
        where = f"{node and ' in '}{node}{file and f' at {file}:{line}'}"
        self._list_unseen(what + where, "the program removed the first that it made")

    def _take_infinity(self, saved: SavedCall) -> None:
        _ignore(saved)  # It would be caught at every step, and a NaN from it is caught anyway.
        if self._infinity is None or self._infinity.place[0] != saved.place[0]:
            self._infinity = saved
        if self._written is None:
            self._write(saved)

    def _write(self, saved: SavedCall, only_if_fault: bool = False) -> bool:
        """Returns False if the core, which looks more closely than the guard, finds nothing new."""
        judge, value = self._judge, _value_of(saved.is_nan)
        try:
            outcome = judge.judge_saved(saved)
            is_found = outcome.has_nonfinite or outcome.is_fault
            is_certain = saved.is_nan and not saved.had & HAS_NAN
            if not (is_found or is_certain or outcome.verdict == "incomplete"):
                _ignore(saved)
                return False
            if only_if_fault and not outcome.is_fault:
                return True
            self._written = saved
            if is_found:
                judge.keep(outcome, value)
            else:
                reason = outcome.note or "the copy of its result has no NaN"
                gpu = saved.signature.guarded.gpu
                judge.keep_without_operands(
                    saved.signature.operator.name, saved.place, gpu, value, reason
                )
            return True
        finally:
            judge.drop()
            saved.release_tensors()


def _value_of(is_nan: bool) -> str:
    return "nan" if is_nan else "inf"


def _ignore(saved: SavedCall) -> None:
    harmless, site = saved.signature.harmless, site_of(saved.place)
    harmless[site] = harmless.get(site, 0) | (HAS_NAN if saved.is_nan else HAS_INFINITY)
