"""Runs each operator under the guard, and under the referee when the schedule says so.

No error here reaches the script: the operator is listed as not judged, or watching ends.
"""

from __future__ import annotations

import itertools
import threading
import time
from typing import Any, Callable, Hashable, Iterable

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import error_text
from firstdiff.calls import schemas
from firstdiff.calls.call import Call, encode, gpu_number
from firstdiff.core.library import checked
from firstdiff.core.session import Outcome
from firstdiff.recording.intercept.dispatch import (
    is_capturing_graph,
    is_tracing,
    resolving_lazy_views,
)
from firstdiff.recording.intercept.unseen import CUDA_GRAPH
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.interrupts import InterruptsDeferred
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.recording.stream.places import Places
from firstdiff.recording.stream.recorder import reason_of
from firstdiff.recording.stream.selection import Selection
from firstdiff.recording.watching.coverage import coverage_text
from firstdiff.recording.watching.findings import FindingWriter
from firstdiff.recording.watching.guard import Guard, GuardedSignature, kinds_asked_for
from firstdiff.recording.watching.judge import Judge
from firstdiff.recording.watching.saved_call import GuardedCall, SavedCall
from firstdiff.recording.watching.schedule import Schedule
from firstdiff.recording.watching.signatures import Operator, Signature, flatten, rough_key
from firstdiff.runtime.settings import Settings, concerns_all, quick_readers
from firstdiff.tensors.memory import current_stream, tensors_in

_RECENT_CALLS = 1 << 13  # A GPU's queue holds about a thousand launches for each stream.
_MOST_SIGNATURES = 1 << 12
_MOST_LISTED = 1000
_COMMON_SWITCHES = quick_readers(concerns_all)
_Tensor = torch.Tensor
OUT_OF_MEMORY = getattr(torch.cuda, "OutOfMemoryError", MemoryError)
_is_capturing: Callable[[], bool] = getattr(torch._C, "_cuda_isCurrentStreamCapturing", bool)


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
        self._guard = Guard()
        self._judge = Judge(path, places, findings, self._bundle_notes)
        # Signatures that go unused while the first of these fills up are forgotten.
        self._signatures: dict[Hashable, Signature] = {}
        self._older_signatures: dict[Hashable, Signature] = {}
        self._common_switches: Hashable = None
        self._serials = itertools.count(1)
        self._recent: list[Any] = [None] * _RECENT_CALLS
        self._counts = {"signatures": 0, "judged": 0, "signatures_judged": 0}
        self._calls = 0
        self._has_catch = False
        self._not_judged: dict[str, str] = {}
        self.is_on = True
        self._read_common_switches()
        places.names.on_step.append(self._read_common_switches)

    def is_live(self) -> bool:
        return self.is_on and not self._children.is_forked()

    def coverage(self) -> Message:
        lines = [f"{what}: {reason}" for what, reason in list(self._not_judged.items())]
        return {"calls": self._calls, **self._counts, "not_judged": lines + self.notes}

    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        if len(self._not_judged) < _MOST_LISTED and not self.is_within_operator():
            self._not_judged.setdefault(what, reason)

    def expect_change(self, values: Iterable[Any]) -> None:
        """Nothing is assumed of memory between two calls."""

    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        if not self.is_live():
            return function()
        self._calls = next(self._serials)
        return self._judged(call, function, random)[0]

    def run_operator(self, operator: Operator, args: tuple[Any, ...], kwargs: Any) -> Any:
        if not (self._selection.takes_all or self._selection.takes(self.places.here()[1])):
            with resolving_lazy_views():
                return operator.func(*args, **kwargs)
        tensors: list[Any] = []
        numbers: list[Any] = []
        try:
            key = [operator, self._common_switches]
            flatten(args, key, tensors, numbers)
            if kwargs:
                key += kwargs
                flatten(kwargs.values(), key, tensors, numbers)
            for read in operator.switches:
                key.append(read())
            signature = self._signatures.get(tuple(key)) or self._new(
                operator, key, args, kwargs, tensors
            )
        except Exception as error:
            return self._run_unwatched(operator, args, kwargs, error)
        guarded = signature.guarded
        if guarded is not None and guarded.gpu >= 0 and _is_capturing():
            self.list_unseen(*CUDA_GRAPH)
            return operator.func(*args, **kwargs)
        turn = signature.turn
        turn.countdown -= 1
        if (
            turn.countdown < 0
            and self._schedule.wants(turn)
            and not is_tracing()
            and not is_capturing_graph()
        ):
            return self._run_judged(signature, args, kwargs, tensors, numbers)
        result = self._run_guarded(signature, args, kwargs, tensors, numbers)
        if self._has_catch:
            self.take_catches()
        return result

    def _run_guarded(
        self,
        signature: Signature,
        args: tuple[Any, ...],
        kwargs: Any,
        tensors: list[Any],
        numbers: list[Any],
    ) -> Any:
        serial = self._calls = next(self._serials)
        guarded = signature.guarded
        if guarded is None or self.places.is_loss_scaled:
            return self._call(signature, args, kwargs)
        addresses = [tensors[i].data_ptr() for i in guarded.inputs]
        stream = current_stream(guarded.gpu) if guarded.gpu >= 0 else 0
        lease = 0
        if guarded.early is not None:
            early = guarded.early
            lease = self._guard.prepare(
                early.words, early.memory.pack(stream, 0, serial, 0, *addresses)
            )
        try:
            result = self._call(signature, args, kwargs)
        except BaseException:
            if lease > 0:  # With no outputs, it only gives the lease back.
                self._guard.check(
                    early.words, early.memory.pack(stream, lease, serial, 0, *addresses)
                )
            raise
        try:
            if guarded.returns_one and isinstance(result, _Tensor):
                results = [result]
                forms: Any = result.shape, result.stride(), result.dtype, type(result)
            else:
                results = _all_results(result, [tensors[i] for i in guarded.written])
                forms = [
                    it if it is None else (it.shape, it.stride(), it.dtype, type(it))
                    for it in results
                ]
            if forms != guarded.results:
                guarded.results = None
                guarded.lay_out(results, tensors, signature.operator.spreads_nans)
                guarded.results = forms
            layout = guarded.layout
            if not layout.has_work and not lease:
                return result
            for position in layout.on_device:
                addresses.append(results[position].data_ptr())
            if guarded.numbers:
                numbers = numbers + [tensors[i].item() for i in guarded.numbers]
            asked_for = kinds_asked_for(numbers) if numbers else 0
            memory = layout.memory.pack(
                stream, checked(lease) if lease else 0, serial, asked_for, *addresses
            )
            if guarded.gpu >= 0:
                self._recent[serial % _RECENT_CALLS] = (
                    serial,
                    signature,
                    layout,
                    memory,
                    numbers,
                    self.places.here(),
                )
            status = self._guard.check(layout.words, memory)
            if status and checked(status):
                if guarded.gpu < 0:
                    self._recent[serial % _RECENT_CALLS] = (
                        serial,
                        signature,
                        layout,
                        memory,
                        numbers,
                        self.places.here(),
                    )
                self._has_catch = True
        except Exception as error:
            if not is_tracing():
                self.list_unseen(f"NaNs from {signature.operator.name}", reason_of(error))
        return result

    def _call(self, signature: Signature, args: tuple[Any, ...], kwargs: Any) -> Any:
        func = signature.operator.func
        try:
            if signature.is_lazy:
                with resolving_lazy_views():
                    return func(*args, **kwargs)
            return func(*args, **kwargs)
        except OUT_OF_MEMORY:
            # An operator that writes to an argument may have begun to, and cannot run again.
            if not self.step_back() or schemas.bind(func, args, kwargs).written:
                raise
        return self._call(signature, args, kwargs)

    def step_back(self) -> bool:
        """Gives our GPU memory to the script. Returns whether there was any."""
        with self._lock:
            try:
                return self.is_live() and self._guard.step_back()
            except Exception:
                return False

    def _run_unwatched(
        self, operator: Operator, args: tuple[Any, ...], kwargs: Any, error: Exception
    ) -> Any:
        call = schemas.bind(operator.func, args, kwargs)
        if not call.is_on("meta"):
            try:
                encode(call)
            except Exception as better:
                error = better
            self.list_unseen(operator.name, f"neither judged nor checked, since {reason_of(error)}")
        with resolving_lazy_views():
            return operator.func(*args, **kwargs)

    def _read_common_switches(self) -> None:
        """These bear on every operator, and are too many to read at each call."""
        self._common_switches = repr(
            [read() for read in _COMMON_SWITCHES if read is not torch.is_grad_enabled]
        )

    def _new(
        self,
        operator: Operator,
        key: list[Any],
        args: tuple[Any, ...],
        kwargs: Any,
        tensors: list[Any],
    ) -> Signature:
        signature = self._older_signatures.get(tuple(key))
        if signature is None:
            _, module, line, node, _ = self.places.here()
            turn = self._schedule.turn_of_new(rough_key(key), (operator, module, line, node))
            signature = Signature(operator, args, kwargs, turn)
            call = schemas.bind(operator.func, args, kwargs)
            device = _only_device(call)
            if device is not None:
                signature.guarded = GuardedSignature(call, tensors, device)
                if device.type == "cuda":
                    self._guard.gpus.add(device.index)
            self._counts["signatures"] += 1
        if len(self._signatures) >= _MOST_SIGNATURES:
            self._older_signatures, self._signatures = self._signatures, {}
        self._signatures[tuple(key)] = signature
        return signature

    def _run_judged(
        self,
        signature: Signature,
        args: tuple[Any, ...],
        kwargs: Any,
        tensors: list[Any],
        numbers: list[Any],
    ) -> Any:
        operator = signature.operator
        call = schemas.bind(operator.func, args, kwargs)
        with resolving_lazy_views():
            result, outcome, seconds = self._judged(
                call,
                lambda: self._run_guarded(signature, args, kwargs, tensors, numbers),
                schemas.is_random(operator.func, call),
            )
        self._schedule.note_judging(signature.turn, seconds)
        if outcome is not None and outcome.verdict != "incomplete" and not signature.is_judged:
            signature.is_judged = True
            self._counts["signatures_judged"] += 1
        return result

    def _judged(
        self, call: Call, function: Callable[[], Any], random: bool
    ) -> tuple[Any, Outcome | None, float]:
        """Returns what function() does, the outcome unless watching has ended, and the time."""
        with InterruptsDeferred(), self._lock:
            self.take_catches()  # An earlier call's finding comes first.
            if not self.is_on:
                return function(), None, 0
            start = time.perf_counter()
            self._judge.begin(call, random, self.places.here(), Settings())
            try:
                self._running_on = threading.get_ident()
                result = function()
                outcome = self._judge.end(call.raw_results(result))
                self._running_on = None
                self._count(call, outcome)
                if outcome.is_fault:
                    self._or_stop(lambda: self._judge.keep(outcome))
            finally:
                self._running_on = None
                self._judge.drop()
            seconds = time.perf_counter() - start
            self.take_catches()
            return result, outcome, seconds

    def _count(self, call: Call, outcome: Outcome) -> None:
        if outcome.verdict == "incomplete":
            self.list_unseen(call.name, outcome.note)
        else:
            self._counts["judged"] += 1

    def look_for_catches(self) -> None:
        """Call this when the script has waited for the GPU, and may run no operator for long."""
        if self._guard.gpus and self.is_live() and self._guard.has_catch():
            self.take_catches()

    def take_catches(self) -> None:
        with InterruptsDeferred(), self._lock:
            self._has_catch = False
            if self.is_on:
                self._or_stop(self._take_catches)

    def _take_catches(self) -> None:
        catches = [] if self._judge.has_last_finding else self._guard.catches()
        recent = [self._recent[catch.serial % _RECENT_CALLS] for catch in catches]
        saved = [
            SavedCall(GuardedCall(*it), catch)
            for it, catch in zip(recent, catches)
            if it and it[0] == catch.serial
        ]
        if len(saved) < len(catches):
            self.list_unseen(
                "a NaN or an infinity", "it was reported too late to tell its operator"
            )
        if catches:
            self._guard.rearm()
        with resolving_lazy_views(), hidden_from_sessions():
            for each in saved:
                if not self._judge.has_last_finding:
                    self._judge.take_catch(each)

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
        return [
            "`watch` kept only this layer. Up to then: "
            + coverage_text(self.coverage()).splitlines()[0]
        ]

    def finish(self) -> None:
        if self._children.is_forked():
            return
        with self._lock:
            self.take_catches()
            self.is_on = False
            self._signatures, self._older_signatures = {}, {}
            self._judge.close()
            self._guard.close()


def _all_results(returned: Any, written: list[torch.Tensor]) -> list[Any]:
    results = [] if returned is None else list(tensors_in(returned))
    seen = set(map(id, results))
    return results + [tensor for tensor in written if id(tensor) not in seen]


def _only_device(call: Call) -> torch.device | None:
    """None for a copy between devices. It is not checked, but what uses its result is."""
    devices = {tensor.device for _, tensor in call.tensors() if tensor.is_cuda or tensor.dim() > 0}
    given = call.arguments.get("device")
    if given is not None:
        devices.add(
            torch.device("cuda", gpu_number(given)) if given.type == "cuda" else torch.device("cpu")
        )
    return None if len(devices) > 1 else next(iter(devices), torch.device("cpu"))
