"""Notices the gradients that a backward pass leaves or returns, from PyTorch 2.3 on."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, ContextManager, Iterator, Sequence

import torch

from firstdiff.recording.intercept.wrapping import replaced
from firstdiff.recording.stream.module_names import is_being_compiled, running_node
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.recording.stream.results import Named
from firstdiff.recording.stream.script_line import is_called_only_through
from firstdiff.runtime.compiler import never_compiled

# As in taken_reads.py.
_MESSENGERS = frozenset(
    [
        __name__,
        "torch._tensor",
        "torch.autograd",
        "torch.overrides",
        "torch.utils._device",
    ]
)
_ENGINE = "_engine_run_backward"
_INPUTS = 3  # Its position among the engine's arguments after the roots.


def _leaves_below(roots: Sequence[Any]) -> Iterator[torch.Tensor]:
    """A root is a tensor or a GradientEdge. The graph's edges outlast its backward pass."""
    nodes: list[Any] = [it.grad_fn if isinstance(it, torch.Tensor) else it.node for it in roots]
    seen: set[Any] = {None}
    while nodes:
        node = nodes.pop()
        if node not in seen:
            seen.add(node)
            nodes += [below for below, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad":
                yield node.variable


class _Gradients:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # Reentrant checkpointing runs passes within a pass, whose parameters the outer one lacks.
        self._inner_parameters: list[torch.Tensor] = []

    @never_compiled
    def run(self, engine: Any, roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        returned = engine(roots, *args, **kwargs)
        if is_being_compiled() or self._recorder.is_within_operator():
            return returned
        accumulates = kwargs.get("accumulate_grad")
        if running_node() is not None:
            leaves = _leaves_below(roots) if accumulates else ()
            self._inner_parameters += [it for it in leaves if isinstance(it, torch.nn.Parameter)]
            return returned
        inner, self._inner_parameters = self._inner_parameters, []
        if is_called_only_through(_MESSENGERS):
            inputs = args[_INPUTS] if len(args) > _INPUTS else kwargs.get("inputs", ())
            pairs = self._left(roots, inputs, inner) if accumulates else zip(inputs, returned)
            self._recorder.note_taken("gradient", self._named(pairs))
        return returned

    def _left(self, roots: Sequence[Any], inputs: Any, inner: list[Any]) -> Iterator[Any]:
        for leaf in inputs or [*_leaves_below(roots), *inner]:
            if isinstance(leaf, torch.Tensor):
                yield leaf, leaf.grad

    def _named(self, pairs: Any) -> Iterator[Named]:
        """They are sorted by name, since two programs may reach them in different orders."""
        name_of = self._recorder.places.names.of_tensor
        named = [
            (name_of(it) if isinstance(it, torch.Tensor) else "", gradient)
            for it, gradient in pairs
            if gradient is not None
        ]
        yield from sorted(named, key=lambda it: it[0])


def noting_gradients(recorder: Recorder) -> ContextManager[None]:
    """torch.compile would trace the function that wrapped() makes, but leaves a partial alone."""
    engine = getattr(torch.autograd, _ENGINE, None)
    if engine is None:
        return contextlib.nullcontext()
    return replaced(torch.autograd, _ENGINE, functools.partial(_Gradients(recorder).run, engine))
