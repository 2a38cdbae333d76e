"""Writes down what a CUDA graph captures, and makes the call that each of its replays is."""

from __future__ import annotations

import re
from typing import Any, Callable

import torch
from torch.utils import _python_dispatch, _pytree

from firstdiff.base.errors import UnsupportedError, reason_of
from firstdiff.calls import kinds, schemas
from firstdiff.calls.call import Body, Call
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.regions.compiled_call import FORWARD, operand_names
from firstdiff.regions.graph_call import CUDA_GRAPH
from firstdiff.regions.tape import Slot, TapeWriter, fills_storage
from firstdiff.runtime.compiler import never_compiled
from firstdiff.tensors.dtypes import DTYPES
from firstdiff.tensors.memory import bytes_of, storage_of

_PRIVATE = re.compile(r"[./\\]")


class Capture(_python_dispatch.TorchDispatchMode):
    """It lies above the session's mode, which gets only the calls that are not captured."""

    def __init__(
        self,
        observer: Observer,
        is_captured: Callable[[list[torch.device]], bool],
        count_nodes: Callable[[], int],
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer, self._is_captured, self._count_nodes = observer, is_captured, count_nodes
        self._writer = TapeWriter(self._note_input)
        self._nodes = count_nodes()
        self._inputs: dict[int, tuple[int, torch.device]] = {}  # The address of each.
        self._views: dict[int, Slot] = {}
        self._held: dict[int, torch.Tensor] = {}
        self._scratch: set[int] = set()
        self.obstacle = ""
        self.is_random = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def _note_input(self, number: int, tensor: torch.Tensor) -> None:
        self._inputs[number] = storage_of(tensor).data_ptr(), tensor.device
        base = tensor if tensor._base is None else tensor._base
        self._note_view(number, base)
        if type(base) is torch.nn.Parameter and fills_storage(base):
            with torch.no_grad():
                self._held[number] = base.view_as(base)  # Its base gives it a name.
        elif tensor.device.type == "cpu":
            self._held[number] = self._views[number].within_bytes(bytes_of(storage_of(tensor)))

    def _note_view(self, number: int, tensor: torch.Tensor) -> None:
        """All of the storage, in the shape that the program knows if it can be had."""
        slot = Slot.of(number, tensor)
        if not fills_storage(tensor):
            count = storage_of(tensor).nbytes() // DTYPES[slot.dtype].itemsize
            slot = slot._replace(shape=[count], strides=[1], offset=0)
        self._views.setdefault(number, slot)

    @never_compiled
    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        kind = kinds.kind_of(func)
        if not kind.has_schema or any(map(kinds.has_no_values, types)) or kinds.is_tracing():
            return func(*args, **kwargs)
        if any(map(kinds.has_own_dispatch, types)):
            return NotImplemented
        if kind.is_composite:
            with kinds.pushed(self):
                return kinds.run_composite(func, args, kwargs)
        call = schemas.bind(func, args, kwargs)
        if not (kind.is_idle or self._is_captured(call.devices())):
            return func(*args, **kwargs)

        def run() -> Any:
            return self._observer.run_within_layer(lambda: func(*args, **kwargs))

        if kind.is_idle or kind.only_reads:
            return self._run_idle(run, schemas.allocates(func))
        if kind.is_collective:
            self.obstacle = "it communicates with other ranks"
        with hidden_from_sessions(), kinds.resolving_lazy_views():
            return self.add(call, run, schemas.is_random(func, call))

    def _run_idle(self, run: Callable[[], Any], allocates: bool) -> Any:
        self.look_for_other_nodes()
        result = run()
        if allocates and not self.obstacle and self._is_captured([result.device]):
            with hidden_from_sessions():
                self._guarded(lambda: self._writer.slot(result, is_new=True))
        self._nodes = self._count_nodes()
        return result

    def look_for_other_nodes(self) -> None:
        if self._count_nodes() != self._nodes:
            self.obstacle = self.obstacle or "it holds kernels that no operator launched"

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.obstacle = self.obstacle or reason_of(error)

    def add(self, call: Call, function: Callable[[], Any], random: bool) -> Any:
        """Captures what function() launches, and returns what it returns."""
        self.look_for_other_nodes()
        self.is_random |= random
        if any(
            isinstance(it, str) and _PRIVATE.search(it)
            for it in _pytree.tree_leaves(call.arguments)
        ):
            self.obstacle = f"{call.name} takes text that may be a path, which no bundle keeps"
        if call.name != FORWARD:  # Nothing runs now, so nothing shows what a kernel writes.
            call.written = [*call.written, *call.may_write]
        if call.is_on("cuda") and "copy" not in call.operator:  # A kernel takes such numbers along.
            call.arguments = {name: _own_number(it) for name, it in call.arguments.items()}
        begun: list[Any] = []
        if not self.obstacle:
            self._guarded(lambda: begun.append(self._writer.begin(call)))
        returned = function()
        self._nodes = self._count_nodes()
        if begun:
            self._guarded(lambda: self._end(call, begun[0], returned))
        return returned

    def _end(self, call: Call, begun: Any, returned: Any) -> None:
        step = self._writer.end(call, begun, returned)
        for position, (slot, result) in enumerate(zip(step.results, call.raw_results(returned))):
            if slot is not None and result is not None:
                self._note_view(slot.storage, result)
                if position in step.undefined or schemas.is_attention_statistic(call, position):
                    self._scratch.add(slot.storage)

    def replay_call(self, settings: Any) -> tuple[Call, list[torch.Tensor]]:
        """Its results are the memory that the graph writes and the program still holds. Also
        returns the tensors in the graph's own pool, which other graphs may share."""
        if self.obstacle:
            raise UnsupportedError(self.obstacle)
        tape = self._writer.tape
        written = {slot.storage for step in tape.steps for slot in step.results if slot}
        operands, pooled = {}, []
        freed: list[int] = []
        for number, view in sorted(self._views.items()):
            storage = torch.UntypedStorage._new_with_weak_ptr(self._writer.references[number].cdata)
            is_pooled = storage is None or number not in self._inputs
            if storage is None and number in self._inputs:  # An earlier graph's pool still has it.
                freed.append(number)
                address, device = self._inputs[number]
                size = tape.storages[number][0]
                storage = torch._C._construct_storage_from_data_pointer(address, device, size)
            if storage is not None and storage.nbytes() > 0:
                tensor = self._held.get(number, view.within_bytes(bytes_of(storage)))
                pooled += [tensor] * is_pooled
                if number not in self._scratch:
                    operands[number] = tensor
        if written.isdisjoint(operands):
            raise UnsupportedError("the program holds none of its results")
        names = dict(zip(operand_names(len(operands)), operands))
        call = Call(CUDA_GRAPH, dict(zip(names, operands.values())))
        call.written = [name for name, number in names.items() if number in written]
        call.unread = {name for name, number in names.items() if number not in self._inputs}
        call.spoiled = [name for name, number in names.items() if number in freed]
        views = {name: self._views[number] for name, number in names.items()}
        call.body = Body({"tape": tape, "operands": views, "settings": settings})
        return call, pooled


def _own_number(value: Any) -> Any:
    is_number = isinstance(value, torch.Tensor) and value.dim() == 0 and not value.is_cuda
    return value.clone() if is_number else value
