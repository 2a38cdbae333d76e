"""Which calls of composite functions become layers of a recording.

Every one does, unless it has handed all its operands to one operator and returned that one's
result, and a call of its signature is a layer already. That depends only on the operators that ran,
so two recordings with the same operators have the same layers.
"""

from __future__ import annotations

from typing import Any, Callable, Hashable

import torch

from firstdiff.calls.composites import CompositeCall
from firstdiff.recording.stream.composite_judge import CompositeJudge
from firstdiff.recording.stream.routine_recorder import RoutineRecorder

_MOST_SIGNATURES = 4096


class CompositeRecorder(CompositeJudge):
    def __init__(self, recorder: RoutineRecorder) -> None:
        super().__init__(recorder)
        self._recorder = recorder
        self._recorded: set[Hashable] = set()

    def run(
        self, function: Callable[[], Any], operator: Any, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        recorder = self._recorder

        def record(composite: CompositeCall, result: torch.Tensor) -> None:
            if recorder.count == count:  # Its operators were left out, or could not be recorded.
                return
            bare = recorder.bare_call(composite.call.name, args, kwargs)
            only_passes_on = composite.hides_casts(result) or (
                recorder.count == count + 1 and recorder.has_last_used([*bare.tensors, result])
            )
            if only_passes_on and bare.key in self._recorded:
                return
            if len(self._recorded) >= _MOST_SIGNATURES:
                self._recorded.clear()
            self._recorded.add(bare.key)
            composite.show_casts(result)
            # The layers that follow must go on reading the result of the last operator.
            recorder.add_finished(composite.call, composite.write_copies, result.detach().clone())

        with recorder.alone():  # Another thread could change an operand before it is judged.
            count = recorder.count
            return self._run_then(record, function, operator, args, kwargs)
