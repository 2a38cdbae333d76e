"""Runs each operator under the guard, and under the referee when the schedule says so.

No error here reaches the script: the operator is listed as not judged, or watching ends.
"""

from __future__ import annotations

import _thread
import os
import threading
import time
import weakref
from typing import Any, Callable, Hashable, Iterable

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import error_text, reason_of
from firstdiff.calls.call import Call, encode
from firstdiff.calls.composites import CompositeCall
from firstdiff.calls.kinds import is_tracing, resolving_lazy_views
from firstdiff.core.session import Outcome
from firstdiff.custom.observation import Kept
from firstdiff.recording.intercept.dispatch import CAPTURED_ELSEWHERE
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.interrupts import InterruptsDeferred
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.recording.stream.places import Place, Places
from firstdiff.recording.stream.selection import Selection
from firstdiff.recording.watching.coverage import coverage_text
from firstdiff.recording.watching.findings import FindingWriter
from firstdiff.recording.watching.guard import Guard, GuardedSignature
from firstdiff.recording.watching.guarded_calls import GuardedCalls, only_device
from firstdiff.recording.watching.judge import Judge
from firstdiff.recording.watching.nans import Nans
from firstdiff.recording.watching.recent_calls import RecentCalls
from firstdiff.recording.watching.schedule import Schedule
from firstdiff.recording.watching.signatures import (
    Operands,
    Operator,
    Procedure,
    Signature,
    rough_key,
)
from firstdiff.runtime.settings import Settings, concerns_all, quick_readers
from firstdiff.tensors.memory import current_stream, is_capturing, is_capturing_graph

_MOST_SIGNATURES = 1 << 12
_MOST_LISTED = 1000
_IDLE_SECONDS = 1.0
_NEVER = 1 << 62
_COMMON_SWITCHES = [it for it in quick_readers(concerns_all) if it is not torch.is_grad_enabled]

_WATCHERS: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _turn_off_in_fork() -> None:
    for watcher in list(_WATCHERS):
        watcher.is_on = False


os.register_at_fork(after_in_child=_turn_off_in_fork)


class Watcher(Observer):
    def __init__(
        self,
        path: str,
        places: Places,
        selection: Selection,
        judges_all: bool,
        findings: FindingWriter,
        children: ChildrenNotice,
    ) -> None:
        super().__init__(places, [])
        self._selection, self._children = selection, children
        self.judges_all = judges_all
        self._schedule = Schedule(judges_all)
        self.guard, recent = Guard(), RecentCalls()
        self._judge = Judge(path, places, findings, self._bundle_notes)
        self._nans = Nans(self.guard, recent, self._judge, self._list)
        self.guarded = GuardedCalls(places, self.guard, recent, self._nans, self._list)
        self._settles_at = _NEVER  # A serial number.
        self._has_timer = False
        self._is_capturing = False  # Whether any thread is capturing a CUDA graph.
        # Signatures that go unused while the first of these fills up are forgotten.
        self._signatures: dict[Hashable, Signature] = {}
        self._older_signatures: dict[Hashable, Signature] = {}
        self._procedures: dict[Hashable, Procedure] = {}
        self._common_switches: Hashable = None
        self._counts = {"signatures": 0, "judged": 0, "signatures_judged": 0}
        self._not_judged: dict[str, str] = {}
        self.is_on = True
        _WATCHERS.add(self)
        self._read_common_switches()
        places.names.on_step.append(self._read_common_switches)

    def is_live(self) -> bool:
        return self.is_on

    def is_needed(self) -> bool:
        return self.is_on or self._children.is_forked()

    def coverage(self) -> Message:
        lines = [f"{what}: {reason}" for what, reason in list(self._not_judged.items())]
        guarded = self.guarded
        if guarded.scaled:
            lines.append(
                f"NaNs in {guarded.scaled:,} calls: a gradient scaler throws such steps away"
            )
        counts = {"calls": guarded.calls, "checked": guarded.checked, **self._counts}
        return {**counts, "not_judged": lines + self.notes}

    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        if not self.is_within_operator():
            self._list(what, reason)

    def _list(self, what: str, reason: str) -> None:
        if len(self._not_judged) < _MOST_LISTED:
            self._not_judged.setdefault(what, reason)

    def note_capture(self, is_capturing: bool) -> None:
        with self._lock:
            self._is_capturing = is_capturing

    def expect_change(self, values: Iterable[Any]) -> None:
        """Nothing is assumed of memory between two calls."""

    stop_watching = expect_change

    def note_suspect(self, kept: Callable[[], Kept | None]) -> Callable[[str], None]:
        place, copy = self.places.here(), kept()

        def judge_again(use: str) -> None:
            if copy is not None and self.is_on:
                self._judged(copy.call, lambda: copy.finish(use), False, place)

        return judge_again

    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        if not self.is_live():
            return function()
        self.guarded.calls += 1
        return self._judged(call, function, random)[0]

    def _run_procedure(self, call: Call, function: Callable[[], Any], random: bool) -> Any:
        key = call.name, call.body, random, *call.arguments, *call.written, None, *call.may_write
        procedure = self._procedures.get(key)
        if procedure is None:
            if len(self._procedures) >= _MOST_SIGNATURES:
                self._procedures.clear()
            procedure = self._procedures[key] = Procedure(call, random)
        return self.run_operator(procedure, tuple(call.arguments.values()), {"function": function})

    def run_operator(self, operator: Operator, args: tuple[Any, ...], kwargs: Any) -> Any:
        if not (self._selection.takes_all or self._selection.takes(self.places.here()[1])):
            with resolving_lazy_views():
                return operator.func(*args, **kwargs)
        try:
            operands = Operands(operator, self._common_switches, args, kwargs)
            key = tuple(operands.key)
            signature = self._signatures.get(key) or self._new(operator, key, args, kwargs)
        except Exception as error:
            return self._run_unwatched(operator, args, kwargs, reason_of(error))
        if not operands.tensors and is_tracing():
            return operator.func(*args, **kwargs)
        if signature.guarded is not None and signature.guarded.gpu >= 0:
            operands.stream = current_stream(signature.guarded.gpu)
        if operands.stream and is_capturing():
            self.list_unseen(*CAPTURED_ELSEWHERE)
            return operator.func(*args, **kwargs)
        turn, guarded = signature.turn, self.guarded
        turn.countdown -= 1
        if (
            turn.countdown < 0
            and self._schedule.wants(turn)
            and not is_tracing()
            and not is_capturing_graph()
        ):
            return self._run_judged(signature, args, kwargs, operands)
        result = guarded.run(signature, args, kwargs, operands)
        if guarded.has_catch or guarded.serial >= self._settles_at:
            self._take_catches()
        return result

    def due_composite(
        self, operator: Operator, args: tuple[Any, ...], kwargs: Any
    ) -> Signature | None:
        """The signature of a composite function's call, if that is to be judged."""
        if not (self._selection.takes_all or self._selection.matches(self.places.here()[1])):
            return None
        try:
            operands = Operands(operator, self._common_switches, args, kwargs)
            # It leaves out steps whose number is zero, as that of label smoothing may be.
            key = (*operands.key, *map(bool, operands.numbers))
            signature = self._signatures.get(key) or self._new(operator, key, args, kwargs)
        except Exception:  # Its operators will be listed, with the reason.
            return None
        self.guarded.calls += 1
        self.guarded.checked += 1  # The guard checks its operators.
        turn = signature.turn
        turn.countdown -= 1
        return signature if turn.countdown < 0 and self._schedule.wants(turn) else None

    def judge_composite(
        self, signature: Signature, composite: CompositeCall, result: torch.Tensor
    ) -> None:
        def finish() -> torch.Tensor:
            composite.write_copies()
            return result

        composite.show_casts(result)
        self._note_judged(signature, *self._judged(composite.call, finish, random=False)[1:])

    def _run_unwatched(
        self, operator: Operator, args: tuple[Any, ...], kwargs: Any, reason: str
    ) -> Any:
        call = operator.bind(args, kwargs)
        if not call.is_on("meta") and not is_tracing():
            try:
                encode(call)
            except Exception as error:  # It gives the better reason.
                reason = reason_of(error)
            self.list_unseen(operator.name, f"neither judged nor checked, since {reason}")
        with resolving_lazy_views():
            return operator.func(*args, **kwargs)

    def _read_common_switches(self) -> None:
        """These bear on every operator, and are too many to read at each call."""
        self._common_switches = repr([read() for read in _COMMON_SWITCHES])

    def _new(
        self, operator: Operator, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Any
    ) -> Signature:
        signature = self._older_signatures.get(key)
        if signature is None:
            _, module, line, node, _ = self.places.here()
            turn = self._schedule.turn_of_new(rough_key(key), (operator, module, line, node))
            call = operator.bind(args, kwargs)
            signature = Signature(operator, call, args, kwargs, turn)
            device = only_device(call)
            if device is not None:
                signature.guarded = GuardedSignature(call, device, operator.spreads_nans)
            self._counts["signatures"] += 1
        if len(self._signatures) >= _MOST_SIGNATURES:
            self._older_signatures, self._signatures = self._signatures, {}
        self._signatures[key] = signature
        return signature

    def _run_judged(
        self, signature: Signature, args: tuple[Any, ...], kwargs: Any, operands: Operands
    ) -> Any:
        call = signature.operator.bind(args, kwargs)
        with resolving_lazy_views():
            result, outcome, seconds = self._judged(
                call,
                lambda: self.guarded.run(signature, args, kwargs, operands),
                signature.operator.is_random(call),
            )
        self._note_judged(signature, outcome, seconds)
        return result

    def _note_judged(self, signature: Signature, outcome: Outcome | None, seconds: float) -> None:
        self._schedule.note_judging(signature.turn, seconds)
        if outcome is not None and outcome.verdict != "incomplete" and not signature.is_judged:
            signature.is_judged = True
            self._counts["signatures_judged"] += 1

    def _judged(
        self, call: Call, function: Callable[[], Any], random: bool, place: Place | None = None
    ) -> tuple[Any, Outcome | None, float]:
        """Returns what function() does, the outcome unless watching has ended, and the time."""
        with InterruptsDeferred(), self._lock:
            self._take_catches()  # It waits for the GPU, which is not to count as judging.
            if not self.is_on:
                return function(), None, 0
            start = time.perf_counter()
            self._judge.begin(call, random, place or self.places.here(), Settings())
            try:
                self._running_on = threading.get_ident()
                result = function()
                if call.may_write:
                    self._judge.note_writes()
                outcome = self._judge.end(call.raw_results(result))
                if outcome.verdict == "incomplete":
                    self._list(call.name, outcome.note)
                else:
                    self._counts["judged"] += 1
                if outcome.is_fault:
                    self._or_stop(lambda: self._judge.keep(outcome))
            finally:
                self._running_on = None
                self._judge.drop()
            seconds = time.perf_counter() - start
            self._take_catches()
            return result, outcome, seconds

    def look_for_catches(self) -> None:
        """Call this when the script has waited for the GPU, and may run no operator for long."""
        if self.guard.has_catch():
            self._take_catches()

    def _take_catches(self, settles_all: bool = False) -> None:
        def take() -> None:
            self.guarded.has_catch = False
            with resolving_lazy_views(), hidden_from_sessions():
                self._nans.take_catches(self.places.here())
                self._nans.settle(None if settles_all else self.guarded.serial)

        with InterruptsDeferred(), self._lock:
            if self.is_live() and not (self._is_capturing or is_capturing_graph()):
                self._or_stop(take)
                due = self._nans.due_at()
                self._settles_at = _NEVER if due is None else due
                if due is not None and self.is_on and not self._has_timer:
                    self._has_timer = True
                    _thread.start_new_thread(self._settle_once_idle, ())

    def _settle_once_idle(self) -> None:
        """A program may stop calling operators right after a NaN, and be ended by force later.
        A capture only looks idle, and waiting for the GPU on this thread would spoil it."""
        serial = -1
        while serial != self.guarded.serial or self._is_capturing:
            serial = self.guarded.serial
            time.sleep(_IDLE_SECONDS)
            with self._lock:
                if not self._nans.waiting or not self.is_on:
                    self._has_timer = False
                    return
        self._has_timer = False
        self._take_catches(settles_all=True)

    def _or_stop(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._stop(f"firstdiff stopped watching after {error_text(error)}")
        if self._judge.has_last_finding:
            self._stop("watching ends at the first fault or NaN")

    def _stop(self, reason: str) -> None:
        if self.is_on:
            self.is_on = False
            self._not_judged["the rest of the run"] = reason

    def _bundle_notes(self) -> list[str]:
        return ["`watch` kept only this layer. " + coverage_text(self.coverage()).splitlines()[0]]

    def settle(self) -> None:
        """Decides on the NaNs that are waiting, since the process may be about to end."""
        if self.is_live() and (self._nans.waiting or self.guard.has_catch()):
            self._take_catches(settles_all=True)

    def finish(self) -> None:
        if self._children.is_forked():
            return
        with self._lock:
            self._take_catches(settles_all=True)
            self.is_on = False
            self._signatures, self._older_signatures = {}, {}
            self._judge.close()
            self._or_stop(self.guard.close)
