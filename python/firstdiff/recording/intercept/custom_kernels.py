"""Makes layers of custom kernels, and looks at each run of one that is being judged."""

from __future__ import annotations

import contextlib
import copy
import threading
from typing import Any, Callable, Hashable, Iterator

import torch

from firstdiff.base.errors import reason_of
from firstdiff.calls import schemas
from firstdiff.calls.call import Call
from firstdiff.calls.kinds import OperatorKind, has_no_values, is_tracing
from firstdiff.custom.examination import Examination, fresh_outputs
from firstdiff.custom.identity import PYTHON
from firstdiff.custom.inner_mode import run_operator_looking_inside, with_callers_autocast
from firstdiff.custom.observation import current
from firstdiff.recording.intercept.trails import Trail
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.recording.stream.script_line import script_line
from firstdiff.referee.references import reference_for
from firstdiff.runtime.compiler import never_compiled
from firstdiff.runtime.kernel_names import unnamed
from firstdiff.tensors.marks import replace_garbage
from firstdiff.tensors.memory import is_capturing

# Runs the kernel. If the call is being judged, it is given the examination.
Run = Callable[["Examination | None"], Any]
Observe = Callable[[OperatorKind, "tuple[Any, ...]", Any], Any]

_MOST_TRAILS = 4
_MOST_NOTES = 16
_REPEATED_CALLS = 2  # Of each kernel with each set of shapes.
_MOST_COUNTED = 1 << 12


def _is_captured(call: Call) -> bool:
    return call.is_on("cuda") and is_capturing()


def _where() -> str:
    line = script_line()
    return f" at {line}" if line else ""


class _Thread(threading.local):
    # The examination of the call that has just ended, and its results, until it is a layer.
    suspect: tuple[Examination, list[torch.Tensor | None]] | None = None


class CustomKernels:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.trails: list[Trail] = []  # While there are any, every operator must come here.
        self._kinds: dict[int, OperatorKind] = {}
        self._repeated: dict[Hashable, int] = {}
        self._thread = _Thread()

    @contextlib.contextmanager
    def _own_work(self) -> Iterator[None]:
        """No error of ours reaches the script. Such a check only ever adds an objection."""
        try:
            with hidden_from_sessions(), unnamed(), torch.no_grad():
                yield
        except Exception as error:
            self.trails.clear()
            note = f"a check of a custom kernel was left out, after {reason_of(error)}"
            if note not in self.observer.notes and len(self.observer.notes) < _MOST_NOTES:
                self.observer.notes.append(note)

    def is_bystander(self, values: Any) -> bool:
        """Whether a launch or a call with these arguments is no layer of its own."""
        return (
            self.observer.is_within_operator()
            or current.runs_reference
            or not self.observer.is_live()
            or is_tracing()
            or any(has_no_values(type(value)) for value in values)
        )

    def settle_outputs(self, make_call: Callable[[], Call]) -> None:
        """Gives new outputs the same contents in every run, so that two recordings agree."""
        with self._own_work():
            call = make_call()
            for name, tensor in [] if _is_captured(call) else fresh_outputs(call):
                self.observer.expect_change([tensor])
                replace_garbage(tensor, is_tiny=reference_for(call) is None)
                if name in call.may_write and call.name.startswith(PYTHON):
                    call.may_write.remove(name)
                    call.written.append(name)

    def _examined(self, call: Call, run: Run, repeat: Callable[[Call], Any] | None = None) -> Any:
        examination = None
        if self.observer.is_judging() and not _is_captured(call):
            with self._own_work():
                examination = Examination(call, reference_for(call) is not None)
        returned = run(examination)
        if examination is not None:
            with self._own_work():
                examination.look_at(returned, self.observer.places.is_loss_scaled())
                if repeat is not None and self._is_due_for_repeats(call):
                    examination.repeat(repeat, is_exact=True)
            current.observation = examination.seen
            if examination.seen.oddity is not None:
                self._thread.suspect = examination, call.raw_results(returned)
        return returned

    def _is_due_for_repeats(self, call: Call) -> bool:
        key = call.body, *(tensor.shape for _, tensor in call.tensors())
        if len(self._repeated) >= _MOST_COUNTED:
            self._repeated.clear()
        self._repeated[key] = self._repeated.get(key, 0) + 1
        return self._repeated[key] <= _REPEATED_CALLS

    @contextlib.contextmanager
    def _making_layer(self, call: Callable[[], Call]) -> Iterator[None]:
        if self.trails:
            with self._own_work():
                for _, tensor in call().tensors():
                    for trail in self.trails:
                        trail.forget(tensor)
        if self.observer.keeps_operands:
            self.settle_outputs(call)
        try:
            yield
        finally:
            suspect, self._thread.suspect, current.observation = self._thread.suspect, None, None
        if suspect is not None:
            with self._own_work():
                self._begin_trail(*suspect)

    def _begin_trail(self, examination: Examination, results: list[Any]) -> None:
        seen = examination.seen
        oddity = seen.oddity
        if oddity is None or oddity.kind == "unstable" or not seen.was_sent:
            return
        convict = self.observer.note_suspect(lambda: examination.kept(results))
        self.trails.append(Trail(oddity, results[oddity.result], convict))
        del self.trails[:-_MOST_TRAILS]

    @never_compiled
    def run_procedure(
        self, call: Call, run: Run, repeat: Callable[[Call], Any] | None = None
    ) -> Any:
        """`repeat` runs another call of the same kernel, and is given only if that is harmless."""
        self.observer.places.note_operator()
        with self._making_layer(lambda: call):
            return self.observer.run_procedure(call, lambda: self._examined(call, run, repeat))

    def _run_operator(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        """An operator is never repeated here: it may count, print or wait for another rank."""
        if not self.observer.is_judging():
            return kind.run(*args, **kwargs)
        call = schemas.bind(kind.func, args, kwargs)

        def run(examination: Examination | None) -> Any:
            if examination is None:
                return kind.run(*args, **kwargs)
            is_tiny = reference_for(call) is None
            return run_operator_looking_inside(kind.func, call, examination.seen, is_tiny)

        return self._examined(call, run)

    def observe(
        self, observe: Observe, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        """Takes a custom operator, and any other while there are trails."""
        if not kind.is_custom:
            return self._follow(observe, kind, args, kwargs)
        examined = self._kinds.get(id(kind))
        if examined is None:
            examined = self._kinds[id(kind)] = copy.copy(kind)
            examined.run = lambda *args, **kwargs: self._run_operator(kind, args, kwargs)
        making = self._making_layer(lambda: schemas.bind(kind.func, args, kwargs))
        with making, with_callers_autocast(kind.name):
            return observe(examined, args, kwargs)

    def _follow(
        self, observe: Observe, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        call, spoiled = schemas.bind(kind.func, args, kwargs), []
        with self._own_work():
            spoiled = [(trail, trail.before(kind, call, _where())) for trail in list(self.trails)]
        returned = observe(kind, args, kwargs)
        with self._own_work():
            for trail, masks in spoiled:
                trail.after(call, returned, masks)
            self.trails[:] = [trail for trail in self.trails if not trail.is_over()]
        return returned

    def noticing_prints(self) -> contextlib.AbstractContextManager[None]:
        def text_of(method: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
            if not is_being_compiled() and self.trails and not self.is_bystander([tensor]):
                with self._own_work():
                    for trail in list(self.trails):
                        if not trail.is_over() and trail.mask_of(tensor) is not None:
                            trail.note_use(f"The program printed them{_where()}.")
            return method(tensor, *args, **kwargs)

        return wrapped(torch.Tensor, "__repr__", text_of)
