"""Looks at one run of a custom kernel, in a recording or in a replay."""

from __future__ import annotations

from typing import Any, Callable

import torch

from firstdiff.calls import schemas
from firstdiff.calls.call import Call, gpu_number
from firstdiff.custom import oddities
from firstdiff.custom.observation import Kept, Observation, current
from firstdiff.custom.operands import copy_of
from firstdiff.tensors.marks import is_uninitialised, replace_garbage
from firstdiff.tensors.memory import tensors_in

_REPEATS = 3


def fresh_outputs(call: Call) -> list[tuple[str, torch.Tensor]]:
    """The operands that it may write, and that nothing has written since they were allocated."""
    named = call.tensors([*call.written, *call.may_write])
    return [(name, tensor) for name, tensor in named if is_uninitialised(tensor)]


def generator_states(call: Call) -> list[list[int]]:
    gpus = {gpu_number(device) for device in call.devices() if device.type == "cuda"}
    states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, sorted(gpus))]
    return [state.tolist() for state in states]


class Examination:
    """Make it just before the kernel runs."""

    def __init__(self, call: Call, has_reference: bool) -> None:
        self.seen = Observation()
        self.before: Call | None = None  # A copy, unless there is a reference or it is too large.
        self._call, self._has_reference = call, has_reference
        self._states = generator_states(call)
        self._was_finite = False
        if not has_reference:
            for name, tensor in fresh_outputs(call):
                if name in call.written:
                    replace_garbage(tensor)
            self._was_finite = oddities.has_finite_operands(call)
            self.before = copy_of(call)

    def look_at(self, returned: Any, may_overflow: bool = False) -> None:
        """`may_overflow` says that a gradient scaler will throw NaNs away."""
        seen, call = self.seen, self._call
        seen.has_drawn = generator_states(call) != self._states
        seen.facts["returns"] = any(it is not None for it in tensors_in(returned))
        if self._has_reference:
            return
        scratch = schemas.undefined_results(call)
        results = [None if i in scratch else it for i, it in enumerate(call.raw_results(returned))]
        if self._was_finite and not may_overflow:
            seen.oddity = oddities.nans_in(results)
        seen.oddity = seen.oddity or oddities.unwritten_in(results)

    def kept(self, results: list[torch.Tensor | None]) -> Kept | None:
        """A copy of the call and its results, for a session that has not stored them."""
        before, after = self.before, copy_of(Call("", {"results": results}))
        if before is None or after is None:
            return None
        pairs = zip(self._call.tensors(before.written), before.tensors(before.written))
        operands = {id(original): copied for (_, original), (_, copied) in pairs}
        targets = [operands.get(id(result)) for result in results]
        values, seen = after.arguments["results"], self.seen

        def finish(use: str) -> list[torch.Tensor | None]:
            seen.use, current.observation = use, seen
            seen.facts["used"] = seen.oddity and seen.oddity.key()
            for target, value in zip(targets, values):
                if target is not None:
                    target.detach().copy_(value.detach())
            return [value if target is None else target for target, value in zip(targets, values)]

        return Kept(before, finish)

    def repeat(self, run: Callable[[Call], Any], is_exact: bool) -> None:
        """Runs the kernel on copies of its operands. The first run is no part of the comparison,
        since memory that it was not given may have had a part in it."""
        if self.before is None or self.seen.has_drawn:
            return
        first = None
        for _ in range(_REPEATS):
            call = copy_of(self.before)
            if call is None:
                return
            results = call.raw_results(run(call))
            found = first and oddities.difference_of_repeats(self.before, first, results, is_exact)
            if found:
                self.seen.oddity = found
                return
            first = first or results
