"""The dispatch mode of `watch`."""

from __future__ import annotations

import collections
from typing import Any, Hashable

import torch

from firstdiff.calls.kinds import OperatorKind, is_tracing, resolving_lazy_views
from firstdiff.recording.intercept.dispatch import ObservingMode, run_making_room
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.script_line import place_above
from firstdiff.recording.watching.composite_watcher import CompositeWatcher
from firstdiff.recording.watching.signatures import Operator
from firstdiff.recording.watching.watcher import Watcher
from firstdiff.tensors.marks import mark
from firstdiff.tensors.memory import is_capturing, wait_for_streams

_ITEM = torch.ops.aten._local_scalar_dense.default
_MARKED_ALLOCATIONS = 4  # Of each shape, on each line.
_MOST_ALLOCATIONS = 1 << 12
_NO_KEYWORDS: dict[str, Any] = {}


class WatchingMode(ObservingMode):
    def __init__(self, watcher: Watcher, children: ChildrenNotice) -> None:
        super().__init__(watcher, children, CompositeWatcher(watcher), watcher.judges_all)
        self._watcher = watcher
        self._note_operator = watcher.places.note_operator
        self._operators: dict[int, Operator] = {}
        self._allocations: collections.Counter[Hashable] = collections.Counter()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self._note_operator()
        operator = self._operators.get(id(func))
        if (
            operator is None
            or types
            or self._trails
            or not operator.is_plain
            or not self._watcher.is_on
        ):
            with resolving_lazy_views():
                return self.dispatch(func, types, args, kwargs or _NO_KEYWORDS)
        if operator.is_view:
            return operator.run(*args, **(kwargs or _NO_KEYWORDS))
        if operator.is_idle:
            return self._run_idle(operator, args, kwargs or _NO_KEYWORDS)
        return self._watcher.run_operator(operator, args, kwargs or _NO_KEYWORDS)

    def observe(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        key = id(kind.func)
        operator = self._operators.get(key) or self._operators.setdefault(key, Operator(kind))
        if operator.is_idle:
            return self._run_idle(operator, args, kwargs)
        return self._watcher.run_operator(operator, args, kwargs)

    def _run_idle(self, operator: Operator, args: tuple[Any, ...], kwargs: Any) -> Any:
        result = run_making_room(self._watcher.guard.step_back, operator.kind, args, kwargs)
        if operator.func is _ITEM:
            self._watcher.look_for_catches()
        elif operator.allocates:
            self._watcher.guarded.note_allocation(result)
            self._mark_if_new(result)
        return result

    def _mark_if_new(self, tensor: torch.Tensor) -> None:
        """A custom kernel may be about to write it, in a call that is judged as the first of its
        signature. The program may write it on any stream, so the marks are waited for."""
        if type(tensor) is not torch.Tensor or tensor.is_nested or tensor.numel() == 0:
            return
        key = place_above(3), tensor.shape
        if (
            self._allocations[key] >= _MARKED_ALLOCATIONS
            or len(self._allocations) >= _MOST_ALLOCATIONS
        ):
            return
        self._allocations[key] += 1
        if not (tensor.is_cuda and is_capturing()) and not is_tracing() and mark(tensor):
            wait_for_streams([tensor.get_device()] * tensor.is_cuda)
