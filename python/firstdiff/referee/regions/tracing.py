"""Runs a region's source eagerly, and writes down each operator that this comes to."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, NamedTuple, Sequence

import torch
from torch.utils import _python_dispatch, _pytree

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls import kinds, schemas
from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke
from firstdiff.calls.operator_table import row_of
from firstdiff.calls.unchecked_indices import require_indices_in_bounds
from firstdiff.referee.references import reference_for
from firstdiff.referee.references.own_defaults import WithOwnDefaults, copy_in
from firstdiff.referee.regions.block_masks import with_blocks_in_mask
from firstdiff.referee.regions.widening import WIDENED
from firstdiff.regions.compiled_call import FORWARD, GRADIENT, body_of, run_region
from firstdiff.regions.graph_call import CUDA_GRAPH, run_tape
from firstdiff.regions.playing import Device
from firstdiff.regions.source_graph import graph_module
from firstdiff.regions.tape import Step, Tape, TapeWriter
from firstdiff.runtime.settings import apply_settings, read_settings
from firstdiff.tensors.dtypes import dtype_name
from firstdiff.tensors.memory import bytes_of, storage_of

_PLAIN_KERNEL = torch._C.DispatchKey.CompositeExplicitAutograd


def _while_loop(goes_on: Any, body: Any, state: Any, others: Any) -> Any:
    while goes_on(*state, *others):
        state = body(*state, *others)
    return state


# PyTorch's own kernels for these refuse to run under a mode.
_CONTROL_FLOW: dict[str, Callable[..., Any]] = {
    "cond": lambda choice, first, second, operands: (first if choice else second)(*operands),
    "invoke_subgraph": lambda graph, _, *operands: graph(*operands),
    "while_loop": _while_loop,
}


class Trace(NamedTuple):
    tape: Tape
    given: dict[int, torch.Tensor]  # The bytes of the storages that it starts from.
    results: list[Any]  # A Slot, or None.
    written: list[str]  # The arguments that it writes to.


class _Tracer(_python_dispatch.TorchDispatchMode):
    """It calls only what a bundle may call. Other operators may have side effects."""

    supports_higher_order_operators = True

    def __init__(self, device: Device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device = device
        self.writer = TapeWriter(self._note_input)
        self.given: dict[int, torch.Tensor] = {}
        self.overwritten: dict[int, torch.Tensor] = {}

    def _note_input(self, number: int, tensor: torch.Tensor) -> None:
        self.given[number] = bytes_of(storage_of(tensor))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(map(kinds.has_no_values, types)) or kinds.is_tracing():
            return func(*args, **kwargs)
        kind = kinds.kind_of(func)
        if not kind.has_schema:
            return self._run_higher_order(func, args, kwargs)
        if any(map(kinds.has_own_dispatch, types)):
            return NotImplemented
        if kind.is_collective:
            raise UnsupportedError(f"it communicates with other ranks, by {kind.name}")
        if kind.is_composite:
            with kinds.pushed(self):
                return kinds.run_composite(func, args, kwargs)
        if kind.is_idle or kind.only_reads:
            result = func(*args, **kwargs)
            if schemas.allocates(func) and not result.is_meta:
                self.writer.slot(result, is_new=True)
            return result
        if kind.name == "prims::fma":  # Dynamo writes optimisers' steps with it.
            with kinds.pushed(self):
                return args[0] * args[1] + args[2]
        call = schemas.bind(func, args, kwargs)
        if schemas.is_random(func, call):
            raise UnsupportedError("it draws random numbers")
        if call.is_on("meta"):
            return func(*args, **kwargs)
        if not row_of(call.name).replayable:
            return self._run_custom(func, call, args, kwargs)
        require_indices_in_bounds(call)
        self._back_up(call)
        begun = self.writer.begin(call)
        with kinds.resolving_lazy_views():
            returned = func(*args, **kwargs)
        self.writer.end(call, begun, returned)
        return returned

    def _back_up(self, call: Call) -> None:
        for _, tensor in call.tensors(call.written):
            number = self.writer.slot(tensor).storage
            if number in self.given and number not in self.overwritten:
                self.overwritten[number] = self.given[number]
                self.given[number] = self.given[number].clone()

    def _run_higher_order(self, func: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if "triton" in func.name() or _PLAIN_KERNEL not in func.py_kernels:
            raise UnsupportedError(f"it calls {func.name()}, whose work cannot be seen")
        with kinds.pushed(self):
            if func.name() in _CONTROL_FLOW:
                return _CONTROL_FLOW[func.name()](*args)
            if func.name().startswith("flex_attention"):
                args = with_blocks_in_mask(args)
            return func.py_kernels[_PLAIN_KERNEL](*args, **kwargs)

    def _run_custom(self, func: Any, call: Call, args: tuple[Any, ...], kwargs: Any) -> Any:
        """The operator's own rule for shapes gives the results, and its reference their values."""
        with kinds.pushed(self):
            values = self._by_reference(call)
        device = next(iter(call.devices()), self._device("cuda"))
        on_meta = _each_tensor(lambda it: it.to("meta"), (args, kwargs))
        shapes = func(*on_meta[0], **on_meta[1])
        with kinds.pushed(self):
            returned = _each_tensor(lambda it: torch.empty_like(it, device=device), shapes)
            for target, value in zip(call.raw_results(returned), values):
                if target is not None and value is not None:
                    target.copy_(value)
                elif target is not None:
                    _require_scratch(call)
        return returned

    def _by_reference(self, call: Call) -> list[torch.Tensor | None]:
        reference = reference_for(call)
        if reference is None:
            raise UnsupportedError(f"it calls {call.name}, which has no reference")
        floats = [it.dtype for _, it in call.tensors() if it.dtype in WIDENED]
        arguments = _each_tensor(
            lambda it: copy_in(it, torch.float64) if it.dtype in WIDENED else it,
            call.arguments,
        )
        narrowest = max(floats, key=lambda it: torch.finfo(it).eps, default=torch.float32)
        self.writer.kernel_dtype = dtype_name(narrowest)
        try:
            wide = dataclasses.replace(call, arguments=arguments)
            return WithOwnDefaults(reference, lambda: call)(wide)
        finally:
            self.writer.kernel_dtype = ""

    def run(self, call: Call) -> Sequence[Any]:
        if call.name == CUDA_GRAPH:
            return run_tape(call, self._run_step, self._device)
        graph = graph_module(body_of(call)["graph"], self._device)
        return run_region(call, graph.forward, self._device)

    def _run_step(self, step: Step, call: Call) -> Sequence[Any]:
        if call.name in (FORWARD, GRADIENT):
            return self.run(call)
        if row_of(call.name).replayable:
            return invoke(call)
        values = self._by_reference(call)
        if any(slot and value is None for slot, value in zip(step.results, values)):
            _require_scratch(call)
        return values


def _each_tensor(convert: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, convert, value)


def _require_scratch(call: Call) -> None:
    """For a call whose reference has left a result out. Ours do so only with scratch memory."""
    reference = reference_for(call)
    if reference is None or not reference.is_shipped:
        raise UnsupportedError(f"the reference of {call.name} leaves a result out")


def traced(call: Call, device: Device) -> Trace:
    """It leaves the operands and PyTorch's switches as it found them."""
    tracer, settings = _Tracer(device), read_settings()
    try:
        with kinds.pushed(tracer):
            results = tracer.run(call)
        slots = [None if it is None else tracer.writer.slot(it) for it in results]
    finally:
        for number, memory in tracer.overwritten.items():
            memory.copy_(tracer.given[number])
        if read_settings() != settings:
            apply_settings(settings)
    changed = {storage_of(it)._cdata for it in tracer.overwritten.values()}
    written = [name for name, it in call.tensors() if storage_of(it)._cdata in changed]
    return Trace(tracer.writer.tape, tracer.given, slots, written)
