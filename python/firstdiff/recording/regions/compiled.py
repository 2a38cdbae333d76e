"""Stands between Dynamo and what a back end has made of one graph."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import checkpoint

from firstdiff.base.channel import Message
from firstdiff.base.errors import reason_of
from firstdiff.calls.call import Body, Call
from firstdiff.calls.kinds import is_tracing
from firstdiff.recording.regions.cached_casts import has_stale_cast, may_be_cached
from firstdiff.recording.regions.gradient import Gradient, Losses
from firstdiff.recording.regions.layers import run_region_call
from firstdiff.recording.regions.survey import surveyed
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.regions.back_ends import describe_back_end, may_use_cached_casts
from firstdiff.regions.compiled_call import FORWARD, autocast_state, operand_names
from firstdiff.regions.source_graph import SourceGraph
from firstdiff.tensors.memory import is_capturing_graph, storage_of

COMPILED_CODE = "compiled code"


class CompiledRegion:
    """Make it before the back end runs, since that may change the graph."""

    def __init__(self, graph: torch.fx.GraphModule, examples: list[Any], back_end: Any) -> None:
        self._obstacle = ""
        self._body: Body | None = None  # It is set at the first call, with the next five.
        self._written: list[str] = []
        self._may_write: list[str] = []
        self._computed: list[str] = []
        self._differentiated: list[int] = []
        self._has_gradient = False
        self._losses: Losses = {}
        try:
            self._source = SourceGraph(graph, examples)
            self._names = operand_names(self._source.data["inputs"])
            self._back_end = describe_back_end(back_end)
            (output,) = graph.graph.find_nodes(op="output")
            examples = [getattr(it, "meta", {}).get("example_value") for it in output.args[0]]
            self._differentiable = [getattr(it, "requires_grad", False) for it in examples]
            if any(map(_is_computed_number, examples)):
                self._obstacle = "it returns a number that it computes"
            if any(hasattr(it, "__tensor_flatten__") for it in examples):
                self._obstacle = "it returns a subclass of Tensor"
        except Exception as error:
            self._obstacle = reason_of(error)

    def run(self, observer: Observer, function: Callable[..., Any], *args: Any) -> Any:
        if observer.is_within_operator() or not observer.is_live() or is_tracing():
            return function(*args)
        operands = [] if self._obstacle else self._source.operands(args)
        is_first = self._body is None and not self._obstacle
        if is_first and not is_capturing_graph():
            self._survey(dict(zip(self._names, operands)))
        reason = self._obstacle_to_call(operands)
        if reason or self._body is None:
            observer.list_unseen(COMPILED_CODE, f"its own kernels cannot be judged, since {reason}")
            try:
                return function(*args)
            except Exception:
                if is_first:  # The survey met the same error, and a later call may not.
                    self._obstacle = ""
                raise
        return self._run_judged(observer, self._body, operands, functools.partial(function, *args))

    def _obstacle_to_call(self, operands: list[Any]) -> str:
        """Hooks and cached casts belong to the program's own tensors. The referee has copies."""
        if self._body is None:
            return self._obstacle or "it first ran while a CUDA graph was captured"
        if any(operands[position]._backward_hooks for position in self._differentiated):
            return "it takes the gradient of an operand that has a hook"
        if may_use_cached_casts(self._back_end) and has_stale_cast(
            operands, not is_capturing_graph()
        ):
            return "autocast may hold a stale cast of one of its weights"
        return ""

    def _survey(self, arguments: dict[str, Any]) -> None:
        data: Message = {"graph": self._source.data, "dynamic": self._source.dynamic}
        data.update(back_end=self._back_end, autocast=autocast_state())
        data.update(grad=torch.is_grad_enabled(), computed=[])
        try:
            with hidden_from_sessions():
                found = surveyed(Call(FORWARD, arguments, body=Body(data)))
        except Exception as error:
            self._obstacle = reason_of(error)
            return
        self._written = found.written
        self._differentiated = [self._names.index(it) for it in found.differentiated]
        self._has_gradient = torch.is_grad_enabled() or any(self._differentiable)
        self._has_gradient &= any(getattr(it, "requires_grad", False) for it in arguments.values())
        storages = {storage_of(arguments[name])._cdata for name in self._written}
        if self._has_gradient and len(storages) < len(self._written):
            self._obstacle = "it has a gradient, and writes to memory that two operands share"
            return
        writes_weight = any(may_be_cached(arguments[name]) for name in self._written)
        if writes_weight and found.casts_after_write and may_use_cached_casts(self._back_end):
            self._obstacle = "it casts a weight that it has changed, which autocast may have cached"
            return
        self._computed = [it for it in self._written if arguments[it].grad_fn is not None]
        # A wrong kernel may write to any operand, but copying the weights would cost too much.
        self._may_write = [
            name
            for name, value in arguments.items()
            if type(value) is torch.Tensor and name not in self._written
        ]
        self._body = Body({**data, "computed": self._computed})

    def _run_judged(
        self, observer: Observer, body: Body, operands: list[Any], function: Callable[[], Any]
    ) -> Any:
        arguments = dict(zip(self._names, operands))
        call = Call(FORWARD, arguments, written=self._written, body=body, may_write=self._may_write)
        gradient = None
        if self._has_gradient:
            with _listing_errors(observer):
                gradient = Gradient(observer, body, operands, [int(it[1:]) for it in self._written])
        stops: list[BaseException] = []

        def run() -> Any:
            try:
                return function()
            except checkpoint._StopRecomputationError as stop:  # It has what the gradient needs.
                stops.append(stop)
                return None

        observer.places.note_operator()
        returned = run_region_call(observer, call, run)
        if stops:
            raise stops.pop()
        observer.places.note_region()
        if gradient is not None:
            with _listing_errors(observer):
                own = self._own_results(observer, operands, returned)
                gradient.follow([*own, *map(arguments.get, self._computed)], self._losses)
        return returned

    def _own_results(self, observer: Observer, operands: list[Any], returned: Any) -> list[Any]:
        """Those with a gradient. A view of an operand gets that from ordinary operators."""
        own = [it if getattr(it, "requires_grad", False) else None for it in returned]
        if any(wanted and it is None for wanted, it in zip(self._differentiable, own)):
            observer.list_unseen(COMPILED_CODE, "a result lacks the gradient that its source has")
        if not any(it is not None and it._is_view() for it in own):
            return own
        given = {storage_of(it)._cdata for it in operands if isinstance(it, torch.Tensor)}
        return [None if it is None or storage_of(it)._cdata in given else it for it in own]


@contextlib.contextmanager
def _listing_errors(observer: Observer) -> Iterator[None]:
    """No error in following a gradient reaches the script."""
    try:
        yield
    except Exception as error:
        observer.list_unseen(f"gradient of {COMPILED_CODE}", reason_of(error))


def _is_computed_number(example: Any) -> bool:
    is_symbol = isinstance(example, (torch.SymInt, torch.SymFloat, torch.SymBool))
    return is_symbol and bool(free_unbacked_symbols(example))
