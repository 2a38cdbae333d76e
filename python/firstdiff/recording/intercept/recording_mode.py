"""The dispatch mode of `record`."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from typing import Any, Callable, Iterator

import torch

from firstdiff.calls import schemas
from firstdiff.calls.kinds import OperatorKind, is_tracing, kind_of, resolving_lazy_views
from firstdiff.recording.intercept.checkpoints import is_loading_checkpoint
from firstdiff.recording.intercept.dispatch import ObservingMode, run_making_room
from firstdiff.recording.intercept.reads import checking_reads
from firstdiff.recording.intercept.taken_reads import note_copy
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.composite_recorder import CompositeRecorder
from firstdiff.recording.stream.routine_recorder import RoutineRecorder
from firstdiff.recording.stream.script_line import is_called_through
from firstdiff.tensors.memory import tensors_in

# These modules write lengths, offsets and indices into CPU tensors directly, without operators.
_FILLING_MODULES = ("torch.nn.", "torch.autograd.graph", "torch.functional", "torch.serialization")
_ITEM = torch.ops.aten._local_scalar_dense.default


class _Thread(threading.local):
    is_loading = False  # A thread counts as a data loader until it computes.


class RecordingMode(ObservingMode):
    def __init__(self, recorder: RoutineRecorder, children: ChildrenNotice) -> None:
        super().__init__(recorder, children, CompositeRecorder(recorder), judges_all=True)
        self._recorder = recorder
        self._routine_names = recorder.routines.writes.keys()
        self._note_operator = recorder.places.note_operator
        self._run = functools.partial(run_making_room, recorder.step_back)
        self._thread = _Thread()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self._note_operator()
        kind = kind_of(func)
        if kind.is_view and not types:
            return kind.run(*args, **(kwargs or {}))
        if kind.name in self._routine_names and not (
            types or self._trails or self._is_unusual(kind, args)
        ):
            function = functools.partial(self._run, kind, args, kwargs or {})
            returned = self._recorder.run_routine(func, kind.name, function, args, kwargs or {})
            if returned is not NotImplemented:
                return returned
        with resolving_lazy_views():
            return self.dispatch(func, types, args, kwargs or {})

    def _is_unusual(self, kind: OperatorKind, args: tuple[Any, ...]) -> bool:
        """Whether dispatch() or observe() might do anything else than record the call."""
        return (
            self._thread.is_loading
            or is_tracing()
            or (
                kind.only_loads
                and not self._recorder.is_result(next(tensors_in(args)))
                and is_loading_checkpoint()
            )
        )

    def observe(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        func = kind.func
        if kind.is_idle:
            return self._run_idle(kind, args, kwargs)
        call = schemas.bind(func, args, kwargs)
        if kind.only_reads:
            self._recorder.check_read([tensor for _, tensor in call.tensors()], call.operator)
            return func(*args, **kwargs)
        self._thread.is_loading &= not kind.computes
        if self._thread.is_loading or (
            kind.only_loads and not self._recorder.reads_results(call) and is_loading_checkpoint()
        ):
            return self._recorder.run_unrecorded(call, lambda: func(*args, **kwargs))
        returned = self._recorder.run(
            call, lambda: self._run(kind, args, kwargs), schemas.is_random(func, call)
        )
        if kind.only_loads:
            note_copy(self._recorder, call.arguments.get("src", args[0]), returned)
        return returned

    def _run_idle(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        func = kind.func
        if func is _ITEM:
            self._recorder.check_read(args[:1], "item")
        result = self._run(kind, args, kwargs)
        if (
            schemas.allocates(func)
            and not self._thread.is_loading
            and (result.is_cuda or not is_called_through(_FILLING_MODULES))
            and not is_loading_checkpoint()
        ):
            self._recorder.watch_fresh(result)
        return result

    def begin_thread(self) -> None:
        self._thread.is_loading = True

    def notice_module(self, inputs: tuple[Any, ...]) -> None:
        self._recorder.enter_module(inputs)
        super().notice_module(inputs)


@contextlib.contextmanager
def recording_operators(
    recorder: RoutineRecorder, children: ChildrenNotice, modes_below: int
) -> Iterator[None]:
    def exit_at_once(leave: Callable[[int], None], status: int) -> None:
        try:
            recorder.wait_before_exit()
        finally:
            leave(status)

    mode = RecordingMode(recorder, children)
    with wrapped(os, "_exit", exit_at_once), checking_reads(recorder), mode.installed(modes_below):
        yield
