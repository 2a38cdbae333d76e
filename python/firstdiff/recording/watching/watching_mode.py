"""The dispatch mode of `watch`."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.kinds import OperatorKind, resolving_lazy_views
from firstdiff.recording.intercept.dispatch import ObservingMode, run_making_room
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.watching.composite_watcher import CompositeWatcher
from firstdiff.recording.watching.signatures import Operator
from firstdiff.recording.watching.watcher import Watcher

_ITEM = torch.ops.aten._local_scalar_dense.default
_NO_KEYWORDS: dict[str, Any] = {}


class WatchingMode(ObservingMode):
    def __init__(self, watcher: Watcher, children: ChildrenNotice) -> None:
        super().__init__(watcher, children, CompositeWatcher(watcher), watcher.judges_all)
        self._watcher = watcher
        self._note_operator = watcher.places.note_operator
        self._operators: dict[int, Operator] = {}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self._note_operator()
        operator = self._operators.get(id(func))
        if operator is None or types or not operator.is_plain or not self._watcher.is_on:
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
        return result
