"""Has the calls of composite functions judged by the schedule that operators have."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from firstdiff.calls.kinds import OperatorKind
from firstdiff.recording.stream.composite_judge import CompositeJudge
from firstdiff.recording.watching.signatures import Operator
from firstdiff.recording.watching.watcher import Watcher


class CompositeWatcher(CompositeJudge):
    def __init__(self, watcher: Watcher) -> None:
        super().__init__(watcher)
        self._watcher = watcher
        self._operators: dict[int, Operator] = {}

    def _learn(self, func: Any) -> Operator:
        operator = self._operators[id(func)] = Operator(OperatorKind(func))
        # A composite function chooses its steps by these too.
        operator.switches += torch.is_grad_enabled, torch._C._is_any_autocast_enabled
        return operator

    def run(
        self, function: Callable[[], Any], operator: Any, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        known = self._operators.get(id(operator)) or self._learn(operator)
        signature = self._watcher.due_composite(known, args, kwargs)
        if signature is None:
            return function()
        judge = functools.partial(self._watcher.judge_composite, signature)
        return self._run_then(judge, function, operator, args, kwargs)
