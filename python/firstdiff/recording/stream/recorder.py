"""Hands every operator to the core, which judges it and has it stored.

An operator's inputs are stored before it runs, so that they survive if it crashes this process. No
error here reaches the script: the operator is listed as not recorded, or the recording ends.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import threading
from typing import Any, Callable, ContextManager, Hashable, Iterable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError, error_text, reason_of
from firstdiff.base.rank import own_rank
from firstdiff.calls import schemas
from firstdiff.calls.call import Call
from firstdiff.core.library import library
from firstdiff.custom.observation import Kept
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.described_calls import DescribedCall, look_at
from firstdiff.recording.stream.generators import generator_hash
from firstdiff.recording.stream.interrupts import InterruptsDeferred
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.places import Place, Places, layer_name, naming_of, nowhere
from firstdiff.recording.stream.results import Named, describe_taken
from firstdiff.recording.stream.script_line import script_line
from firstdiff.recording.stream.selection import Selection
from firstdiff.runtime.kernel_names import KernelNames
from firstdiff.runtime.stack import describe_stack
from firstdiff.tensors.memory import is_capturing_graph, tensors_in, wait_for_gpus
from firstdiff.tensors.storages import KnownStorage, Storages

_OPERATORS_PER_SWEEP = 4096
_STORAGES_PER_LOOK = 256
_MOST_USES = 16  # For each, the writer has to describe all layers again.
_is_traced: Callable[[], Any] = getattr(torch._C, "_get_tracing_state", bool)  # By TorchScript.


def stack_notice(gpu: int | None) -> Message:
    return {"stack": json.dumps(describe_stack(gpu)), "rank": own_rank()}


def weight_names(places: Places, layer: str, inputs: list[torch.Tensor]) -> list[str]:
    """A parameter is a weight even before a call of its module has given it a name."""
    return [
        places.names.of_tensor(tensor)
        or (f"{layer}:parameter" if type(tensor) is torch.nn.Parameter else "")
        for tensor in inputs
    ]


class Recorder(Observer):
    keeps_operands = True

    def __init__(
        self, connection: Connection, places: Places, selection: Selection, sees_all: bool
    ) -> None:
        """With `sees_all`, memory that changes between two operators means unseen work."""
        super().__init__(places, connection.notes)
        self._connection, self._session = connection, connection.session
        self._selection = selection
        self._storages = Storages(watching=sees_all)
        self._signatures: dict[Hashable, Any] = {}
        self._kernels = KernelNames()
        self._gpu: int | None = None
        self.count = 0  # Of the calls that have been recorded.
        self._last_used: list[KnownStorage] = []
        self._stack_sent_at: tuple[int, int | None] | None = None
        self._is_finished = False
        self._suspects = itertools.count()
        self._uses = itertools.count()
        self._listed: set[tuple[str, str]] = set()
        self.on_work: Callable[[], None] = lambda: None
        with connection.ending_on_error():
            self._send_stack()

    def is_live(self) -> bool:
        return not self._is_finished and self._connection.is_open()

    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        """As around(), which would add a tenth to the time of a small operator."""
        if not self.is_live():  # In a forked child, the lock may never be released.
            return function()
        with InterruptsDeferred(), self._lock:
            described = self._begin(call, random)
            kernels: list[str] = []
            try:
                if described is not None and described.wants_kernel_names():
                    with self._kernels.watching(True) as kernels:
                        returned = function()
                else:
                    returned = function()
            except BaseException as error:
                self._abandon(error, described is not None)
                raise
            self._end(call, described, returned, kernels)
            return returned

    def _run_procedure(self, call: Call, function: Callable[[], Any], random: bool) -> Any:
        return self.run(call, function, random)

    @contextlib.contextmanager
    def around(self, call: Call) -> Iterator[list[Any]]:
        """Records the call that the block makes. The block appends what that returned."""
        returned: list[Any] = []
        with self._locked():
            described = self._begin(call, random=False)
            try:
                with self._kernels.watching(bool(described and described.gpus)) as kernels:
                    yield returned
            except BaseException as error:
                self._abandon(error, described is not None)
                raise
            self._end(call, described, returned[0], kernels)

    def add_finished(self, call: Call, write: Callable[[], None], returned: Any) -> None:
        """Records a call that has been made. write() must do to its operands what it has done."""
        with self._locked():
            described = self._begin(call, random=False)
            try:
                write()
            except BaseException as error:
                self._abandon(error, described is not None)
                raise
            self._end(call, described, returned, [])

    def alone(self) -> ContextManager[Any]:
        """Keeps the operators of other threads waiting."""
        return self._lock

    def has_last_used(self, tensors: Iterable[torch.Tensor]) -> bool:
        """Whether all are in memory that the last recorded call has read or given."""
        return all(self._storages.find(it) in self._last_used for it in tensors)

    def expect_change(self, values: Iterable[Any]) -> None:
        with self._locked() as is_live:
            if is_live and not self.is_within_operator():
                for tensor in tensors_in(list(values)):
                    if tensor is not None:
                        self._storages.forget(tensor)

    def note_suspect(self, kept: Callable[[], Kept | None]) -> Callable[[str], None]:
        number = next(self._suspects)

        def send(use: str) -> None:
            with self._locked() as is_live, self._connection.ending_on_error():
                if is_live and (not use or next(self._uses) < _MOST_USES):
                    self._session.notice({"suspect": {"number": number, "use": use}})

        send("")
        return send

    def is_result(self, tensor: torch.Tensor | None) -> bool:
        """Whether a recorded operator has computed it."""
        return tensor is not None and self._storages.is_result(tensor)

    def reads_results(self, call: Call) -> bool:
        names = [name for name in call.arguments if name not in call.unread]
        return any(self.is_result(tensor) for _, tensor in call.tensors(names))

    def watch_fresh(self, tensor: torch.Tensor) -> None:
        """Records what uninitialised memory holds, so that a later write to it can be found."""
        self._look_in_module("empty", lambda: [tensor] * self._storages.watch_fresh(tensor))

    def check_read(self, tensors: Iterable[torch.Tensor], reader: str) -> None:
        """Checks for unseen writes to tensors whose values go to Python without a layer."""
        if not self.is_within_operator():
            self._look_in_module(reader, lambda: filter(self._storages.is_watched, tensors))

    def note_taken(self, kind: str, named: Iterable[Named], is_copy: bool = False) -> None:
        """Lists tensors as results of the program. It does not wait for routine calls. Nothing
        has values while a graph is captured, and a trace would record our look at their shapes."""
        if self.is_within_operator() or _is_traced():
            return
        common = {"kind": kind, "step": self.places.names.steps.step, "is_copy": is_copy}
        with self._locked() as is_live:
            try:
                has_values = is_live and not is_capturing_graph()
                taken = describe_taken(self._storages, named, common) if has_values else []
            except Exception:  # Such as one of the program's own containers, or a GPU's fault.
                return
            if taken:
                with self._connection.ending_on_error():
                    self._session.notice({"taken": taken})

    def run_unrecorded(self, call: Call, function: Callable[[], Any]) -> Any:
        """Holds the lock, so that no operator on another thread sees the memory half written."""
        with self._locked():
            self.expect_change(tensor for _, tensor in call.tensors(call.written))
            return function()

    def enter_module(self, inputs: Iterable[Any]) -> None:
        """A module that is left out may write to its inputs, so they are no longer watched."""
        if not self._selection.matches(self.places.names.entered.name):
            self.stop_watching(inputs)

    def stop_watching(self, values: Iterable[Any]) -> None:
        with self._locked() as is_live:
            for tensor in tensors_in(list(values)):
                if is_live and tensor is not None:
                    self._storages.stop_watching(tensor)

    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        """It is listed once for each module and line, or with `always` once in all."""
        with self._locked() as is_live:
            if not is_live or self.is_within_operator() or (what, "") in self._listed:
                return
            place, line = self.places.here(), script_line()
            name = layer_name(place, what)
            if (always or self._selection.takes(place[1])) and (name, line) not in self._listed:
                self._listed.add((what, "") if always else (name, line))
                self._list_missing(
                    place, name, f"unseen::{what}", f"{reason} ({line})" if line else reason
                )

    def note_capture(self, is_capturing: bool) -> None:
        with self._locked() as is_live, self._connection.ending_on_error():
            if is_live and is_capturing:
                self._session.notice({})  # It waits for the routine calls.

    def step_back(self) -> bool:
        """Gives GPU memory to the script. Returns whether there was any."""
        with self._locked() as is_live, self._connection.ending_on_error():
            return is_live and self._session.step_back()
        return False

    def finish(self, is_cut_short: bool) -> None:
        """Looks for unseen writes after the last operator, and sends the final state."""
        if not is_cut_short:
            self._look(nowhere(self.places.names.steps.step), "the end", self._storages.all_watched)
        with self._locked() as is_live:
            self._is_finished = True  # Other threads may go on.
            self._kernels.close()
            self.notes += self._storages.notes()
            if is_live:
                with self._connection.ending_on_error():
                    self._session.notice({"ended": self._storages.take_ended()})
                    self._send_stack()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[bool]:
        """Takes the lock on the core, and yields whether the recording is still going on."""
        if not self.is_live():  # In a forked child, the lock may never be released.
            yield False
            return
        with InterruptsDeferred(), self._lock:
            yield self.is_live()

    def _send_stack(self) -> None:
        """Libraries load late, and the script may crash, so the stack is sent more than once."""
        state = library().firstdiff_load_count(), self._gpu
        if state != self._stack_sent_at:
            self._stack_sent_at = state
            self._session.notice(stack_notice(self._gpu))

    def _list_missing(self, place: Place, name: str, call: str, reason: str) -> None:
        self.on_work()
        failure = {"reason": f"it was not recorded: {reason}"}
        self._connection.list_missing(naming_of(place, name, []), call, failure)

    def _look_in_module(self, reader: str, tensors: Callable[[], Iterable[torch.Tensor]]) -> None:
        place = self.places.here()
        if self._selection.matches(place[1]):
            self._look(place, f"{place[1]}/{reader}".lstrip("/"), tensors)

    def _look(self, place: Place, name: str, tensors: Callable[[], Iterable[torch.Tensor]]) -> None:
        with self._locked() as is_live, self._connection.ending_on_error():
            rest = iter(tensors() if is_live else [])
            for batch in iter(lambda: list(itertools.islice(rest, _STORAGES_PER_LOOK)), []):
                look_at(self._session, self._storages, batch, naming_of(place, name, []))

    def _begin(self, call: Call, random: bool) -> DescribedCall | None:
        """None if the call is left out, or cannot be recorded and is only listed."""
        described = self._describe(call, random) if self.is_live() else None
        self._running_on = threading.get_ident()
        return described

    def _describe(self, call: Call, random: bool) -> DescribedCall | None:
        try:
            place = self.places.here()
            if not self._selection.takes(place[1]):
                return None
            name = layer_name(place, call.composite or call.operator)
            try:
                described = DescribedCall(self._signatures, self._storages, call, random)
                if random:
                    described.generator = generator_hash(call, described.gpus)
                naming = naming_of(place, name, weight_names(self.places, name, described.inputs))
            except Exception as error:
                raise UnsupportedError(reason_of(error)) from None
            self._prepare_for(described)
            described.begin(self._session, naming)
            return described
        except UnsupportedError as error:
            if not call.is_on("meta"):
                self._list_missing(place, name, call.name, str(error))
        except BaseException as error:
            self._connection.end_after(error)
        return None

    def _prepare_for(self, described: DescribedCall) -> None:
        if self.count == 0:
            self.on_work()
        if described.gpus and self._gpu is None:
            self._gpu = described.gpus[0]
            self._send_stack()
        self._count_call(described.storages.all)

    def _count_call(self, storages: list[KnownStorage]) -> None:
        """The list gets the storages of the call's results once it has run."""
        self._last_used = storages
        self.count += 1
        if self.count & (self.count - 1) == 0:
            self._send_stack()
        if self.count % _OPERATORS_PER_SWEEP == 0:
            self._session.notice({"ended": self._storages.take_ended()})

    def _abandon(self, error: BaseException, has_begun: bool = True) -> None:
        self._running_on = None
        if has_begun:
            self._fail(f"it raised {error_text(error)}", schemas.is_device_fault(error))

    def _end(
        self, call: Call, described: DescribedCall | None, returned: Any, kernels: list[str]
    ) -> None:
        """Raises what the GPU reports of the operator."""
        self._running_on = None
        if described is None:
            self.expect_change(
                [*call.raw_results(returned), *map(call.arguments.get, call.may_write)]
            )
            return
        try:
            wait_for_gpus(described.gpus)  # Also for a copy, whose result may be on no GPU.
        except BaseException as error:
            self._abandon(error)
            raise
        try:
            if call.may_write:
                described.note_writes(self._session)
            results = call.raw_results(returned)
            if all(result is None for result in results):
                self._session.notice({})  # It has given nothing that a layer could hold.
                return
            try:
                text = described.describe_results(results, kernels)
            except Exception as error:
                self._fail(f"it was not recorded: {reason_of(error)}", crashed=False)
                self.expect_change(results)
                return
            if described.end(self._session, text).verdict == "rounding":
                self._note_passed(call, described, returned, text)
        except BaseException as error:
            self._connection.end_after(error)

    def _note_passed(self, call: Call, described: DescribedCall, returned: Any, end: bytes) -> None:
        """For a subclass. `end` is what describe_results() gave."""

    def _fail(self, reason: str, crashed: bool) -> None:
        if self.is_live():
            with self._connection.ending_on_error():
                self._session.notice({"failure": {"reason": reason, "crashed": crashed}})
