"""Makes a layer of a compiled region's backward pass, whatever nodes its back end gave autograd.

Hooks on those nodes collect the gradients that arrive from outside, and those that leave.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any, Callable, Dict, FrozenSet, Iterable, Optional, Sequence, Tuple

import torch
from torch.autograd.function import BackwardCFunction

from firstdiff.calls.call import Body, Call
from firstdiff.recording.regions.kept_operands import KeptOperands
from firstdiff.recording.regions.layers import run_region_call
from firstdiff.recording.regions.survey import given_gradients
from firstdiff.recording.stream.module_names import is_being_compiled, running_node
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.recording.stream.places import next_node
from firstdiff.regions.compiled_call import GRADIENT, autocast_state, operand_names
from firstdiff.runtime.compiler import never_compiled

Edge = Tuple[int, int]  # The number of one of the region's nodes, and one of that node's inputs.
_OPERAND = -1  # In place of a node's number. The second number is then the operand's position.
Gradients = Sequence[Optional[torch.Tensor]]
# For some results and the operands that no edges lead to from them: whether their source's do.
Losses = Dict[Tuple[FrozenSet[int], FrozenSet[int]], bool]

_WHAT = "gradient of compiled code"
_ENGINE: Any = torch.autograd.Variable._execution_engine


class _Pass:
    def __init__(self) -> None:
        self.sent: dict[Edge, list[torch.Tensor]] = {}
        self.arrived: dict[int, torch.Tensor] = {}
        self.wants_all = torch.autograd._is_checkpoint_valid()
        self.wanted: set[int] = set()  # The operands that it is known to want, if not all.
        self.nodes_begun = 0
        self.obstacle = ""


class Gradient:
    """Make it before the forward pass, and call follow() after that."""

    def __init__(
        self, observer: Observer, body: Body, operands: list[Any], written: list[int]
    ) -> None:
        self._observer, self._body = observer, body
        self._edges: list[list[Edge | None]] = []
        self._results: dict[Edge, int] = {}
        self._result_count = 0
        self._unreached: set[int] = set()  # The operands to which no edge leads.
        self._pass: _Pass | None = None
        self._first_node = next_node()
        is_captured = observer.divert is not None
        # Within a capture the copies become part of the graph, and nothing can be read.
        with contextlib.nullcontext() if is_captured else hidden_from_sessions():
            self._kept: KeptOperands | None = KeptOperands(operands, written, not is_captured)
        hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
        self._has_hooks = hooks is not None and not str(hooks[0].__module__).startswith("torch.")
        # A leaf is known by its id, and any other operand by its node and its place there.
        self._positions: dict[Any, int] = {}
        for position, value in enumerate(operands):
            if isinstance(value, torch.Tensor) and value.requires_grad:
                node = value.grad_fn
                self._positions[id(value) if node is None else (node, value.output_nr)] = position

    def follow(self, results: Sequence[Any], losses: Losses) -> None:
        """None stands for a result whose gradient is no work of the region's. `losses` is kept
        from one call of the region to the next."""
        self._result_count = len(results)
        positions, self._positions = self._positions, {}
        nodes: dict[Any, int] = {}
        for position, result in enumerate(results):
            if result is not None and self._is_own(result.grad_fn):
                number = nodes.setdefault(result.grad_fn, len(nodes))
                self._results.setdefault((number, result.output_nr), position)
        order = list(nodes)
        for node in order:
            edges: list[Edge | None] = []
            for after, slot in node.next_functions:
                key = id(after.variable) if hasattr(after, "variable") else (after, slot)
                if after is None or key in positions:
                    edges.append(None if after is None else (_OPERAND, positions[key]))
                elif self._is_own(after):
                    if after not in nodes:
                        nodes[after] = len(order)
                        order.append(after)
                    edges.append((nodes[after], slot))
                else:
                    self._observer.list_unseen(_WHAT, "it does not end at the region's operands")
                    return
            self._edges.append(edges)
        wanting = frozenset(positions.values())
        self._unreached = set(wanting) - self._reached_from(range(len(order)))
        if self._observer.divert is None:
            self._look_for_losses(results, wanting, losses)
        if len(order) > 1 and self._observer.divert is not None:
            return  # The capture takes their operators one by one.
        for number, node in enumerate(order):
            self._hook(number, node)

    def _reached_from(self, numbers: Iterable[int]) -> set[int]:
        """The operands to which edges lead from these nodes."""
        waiting, reached = list(numbers), set()
        seen = set(waiting)
        while waiting:
            for after, slot in filter(None, self._edges[waiting.pop()]):
                if after == _OPERAND:
                    reached.add(slot)
                elif after not in seen:
                    seen.add(after)
                    waiting.append(after)
        return reached

    def _look_for_losses(
        self, results: Sequence[Any], wanting: frozenset[int], losses: Losses
    ) -> None:
        """A pass that asks only for a gradient without edges runs no node, so no hook sees it."""
        by_node: dict[int, list[int]] = {}
        for (number, _), position in self._results.items():
            by_node.setdefault(number, []).append(position)
        groups: dict[frozenset[int], list[int]] = {}
        for number, own in by_node.items():
            groups.setdefault(wanting - self._reached_from([number]), []).extend(own)
        for missing, own in groups.items():
            key = frozenset(own), missing
            if missing and key not in losses:
                losses[key] = not missing.isdisjoint(self._reached_in_source(results, own))
            if losses.get(key):
                self._observer.list_unseen(
                    _WHAT, "an operand lacks a gradient that its source gives"
                )

    def _reached_in_source(self, results: Sequence[Any], positions: list[int]) -> list[int]:
        assert self._kept is not None
        with hidden_from_sessions():
            ones = {it: torch.ones_like(results[it]) for it in positions}
            return [int(it[1:]) for it in given_gradients(self._call(self._kept.values(), ones))]

    def _call(self, operands: list[Any], arrived: dict[int, torch.Tensor]) -> Call:
        arguments = dict(zip(operand_names(len(operands)), operands))
        for position, name in enumerate(operand_names(self._result_count, "g")):
            arguments[name] = arrived.get(position)
        return Call(GRADIENT, arguments, body=self._body)

    def _is_own(self, node: Any) -> bool:
        if node is None or hasattr(node, "variable"):
            return False
        return bool(self._first_node <= node._sequence_nr() < next_node())

    def _doubt(self, kept: KeptOperands, autocast: dict[str, str]) -> str:
        """What may explain a gradient that differs from its source's."""
        if self._has_hooks:
            return "the program's own hooks kept its tensors for the backward pass"
        if autocast not in ({}, self._body.data["autocast"]):
            return "its backward pass ran under another autocast than its forward pass"
        return "an operand was changed after its forward pass" if kept.have_changed() else ""

    def _hook(self, number: int, node: Any) -> None:
        node.register_prehook(functools.partial(self._before, number))
        node.register_hook(functools.partial(self._after, number))
        if isinstance(node, BackwardCFunction):
            wanted = [i for i, is_wanted in enumerate(node.needs_input_grad) if is_wanted]
            for name in ("apply", "apply_boxed"):
                earlier = vars(node).get(name)
                setattr(node, name, functools.partial(self._apply, number, wanted, name, earlier))

    @never_compiled
    def _before(self, number: int, gradients: Gradients) -> None:
        if is_being_compiled() or not self._observer.is_live():
            return
        if self._pass is None:
            self._pass = _Pass()
            _ENGINE.queue_callback(self._finish)  # A pass may leave some of the nodes out.
        state = self._pass
        state.nodes_begun += 1
        if not state.wants_all:
            for edge, (after, _) in zip(self._edges[number], running_node().next_functions):
                if edge is not None and edge[0] == _OPERAND and _is_wanted(after):
                    state.wanted.add(edge[1])
        with hidden_from_sessions(), torch.no_grad():
            for slot, total in enumerate(gradients):
                if total is not None:
                    self._arrive(state, (number, slot), total)

    def _arrive(self, state: _Pass, edge: Edge, total: torch.Tensor) -> None:
        own = _sum(state.sent.pop(edge, []))
        if edge in self._results:
            state.arrived[self._results[edge]] = total if own is None else total - own
        elif own is None or not (own is total or torch.allclose(own, total, 0, 0, True)):
            state.obstacle = "a gradient came into it by another way than through its results"

    @never_compiled
    def _apply(self, number: int, wanted: list[int], name: str, earlier: Any, *args: Any) -> Any:
        """A node that is written in Python, as the compiler's is, runs as part of the layer."""
        node, state = running_node(), self._pass
        function = earlier or functools.partial(getattr(type(node), name), node)
        if state is None:
            return function(*args)
        if state.nodes_begun < len(self._edges):
            return self._observer.run_within_layer(lambda: function(*args))
        returned = []

        def run() -> None:
            returned.append(function(*args))
            values = returned[0] if isinstance(returned[0], (tuple, list)) else returned
            edges = filter(None, self._edges[number])
            self._send(state, zip(edges, (values[i] for i in wanted if i < len(values))))

        self._finish(run)
        return returned[0]

    @never_compiled
    def _after(self, number: int, gradients: Gradients, _: Gradients) -> None:
        if is_being_compiled() or self._pass is None:
            return
        self._send(self._pass, zip(self._edges[number], gradients))
        if self._pass.nodes_begun == len(self._edges):
            self._finish()

    @staticmethod
    def _send(state: _Pass, gradients: Any) -> None:
        for edge, gradient in gradients:
            if edge is not None and gradient is not None:
                state.sent.setdefault(edge, []).append(gradient)

    @never_compiled
    def _finish(self, last_node: Callable[[], None] = lambda: None) -> None:
        state, self._pass = self._pass, None
        if state is None:
            return
        kept = self._kept
        is_whole = state.nodes_begun == len(self._edges)
        if is_whole and not torch._C._autograd._get_current_graph_task_keep_graph():
            self._kept = None
        if state.obstacle or kept is None:
            self._observer.list_unseen(_WHAT, state.obstacle or "it ran again after it was freed")
            self._observer.run_within_layer(last_node)
            return
        with hidden_from_sessions():
            operands = kept.values()

        def run() -> list[torch.Tensor | None]:
            last_node()
            if not state.wants_all and len(self._edges) > 1:
                # Some nodes give an unwanted gradient all the same, which is then only a part.
                state.sent = {it: sent for it, sent in state.sent.items() if it[1] in state.wanted}
            return _leaving(state, operands, state.wanted | self._unreached)

        doubt = functools.partial(self._doubt, kept, autocast_state())
        run_region_call(self._observer, self._call(operands, state.arrived), run, doubt=doubt)


def _sum(gradients: list[torch.Tensor]) -> torch.Tensor | None:
    return functools.reduce(operator.add, gradients) if gradients else None


def _is_wanted(node: Any) -> bool:
    """Whether the present pass needs the gradient that goes to this node."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It refuses to answer for a leaf that torch.autograd.grad was asked for.
        return True


def _leaving(state: _Pass, operands: list[Any], owed: set[int]) -> list[torch.Tensor | None]:
    """A missing gradient counts as zeros, unless autograd may have left it out as unwanted."""
    leaving: list[torch.Tensor | None] = []
    for position, operand in enumerate(operands):
        total = _sum(state.sent.get((_OPERAND, position), []))
        if total is None:
            if (state.wants_all or position in owed) and getattr(operand, "requires_grad", False):
                total = torch.zeros_like(operand)
        elif total.dtype != operand.dtype or total.shape != operand.shape:
            total = total.sum_to_size(operand.shape).to(operand.dtype)  # As autograd will.
        leaving.append(total)
    return leaving
