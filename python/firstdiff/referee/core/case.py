"""What a rule is given and what it returns."""

from __future__ import annotations

from typing import Any, Callable, Dict, Sequence

import torch

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call
from firstdiff.referee.core.expected import Expected
from firstdiff.referee.core.explanations import explain
from firstdiff.referee.core.runs import ResultPart, Runs, typical_size
from firstdiff.referee.core.variations import Variation
from firstdiff.referee.core.widened import WidenedCall

__all__ = ["RULES", "Case", "Expected", "Formula", "Ruling", "UndecidedError", "judges"]

Ruling = Dict[int, Expected]  # By position among the call's results.
Formula = Callable[[Dict[str, Any]], Sequence[Any]]


class UndecidedError(Exception):
    """Nothing can judge the call. The message says why."""


def with_defaults(call: Call) -> dict[str, Any]:
    name, _, overload = call.name.partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(name)  # Old operators lack `_schema`.
    declared: list[Any] = next((it.arguments for it in schemas if it.overload_name == overload), [])
    defaults = {it.name: it.default_value for it in declared}
    # The release that recorded the call may have had other names for them.
    positional = (value for key, value in call.arguments.items() if key not in call.keywords)
    return {**defaults, **dict(zip(defaults, positional)), **call.arguments}


def as_real(value: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


class Case:
    """One call with the results that it gave. All tensors are contiguous, and on the CPU, except
    that the operands of an operator with the trait `any_device` may be on a GPU."""

    def __init__(self, call: WidenedCall, results: list[Any], judged: list[int]) -> None:
        self._call, self._judged = call, judged
        self._wide: dict[str, Any] | None = None
        self.name, self.operator = call.as_given.name, call.as_given.operator
        self.given = with_defaults(call.as_given)  # Values before the call. Do not write to them.
        self.results = results  # None where there is none.
        self.on_gpu = call.on_gpu
        self.permissions: Message = call.permissions
        self.roundoff = call.precision.narrowest

    @property
    def wide(self) -> dict[str, Any]:
        """The arguments, with floats in float64."""
        if self._wide is None:
            self._wide = with_defaults(self._call.in_float64())
        return self._wide

    def by_framework(self) -> Ruling:
        """Judges the float results by running the operator itself in float64."""
        return self._explained(lambda variation: self._call.run(True, variation))

    def by_formula(self, formula: Formula) -> Ruling:
        """The formula takes arguments in float64, and gives None for results that it leaves out."""
        return self._explained(
            lambda variation: formula(with_defaults(self._call.in_float64(variation)))
        )

    def _explained(self, run: Callable[[Variation | None], Sequence[Any]]) -> Ruling:
        first = run(None)
        known = [i for i in self._judged if i < len(first) and first[i] is not None]
        floats = [i for i in known if self.results[i].is_floating_point()]

        def parts(values: Sequence[Any]) -> list[torch.Tensor]:
            shaped = (as_real(values[i].detach()).reshape(self.results[i].shape) for i in floats)
            return [value.double() for value in shaped]

        runs = self._call.runs(lambda variation: parts(run(variation)), parts(first))
        return {i: _explained_part(runs, n, self.results[i]) for n, i in enumerate(floats)}


def _explained_part(runs: Runs, number: int, actual: torch.Tensor) -> Expected:
    typical = typical_size(runs.exact[number])
    return explain(ResultPart(runs, number, actual, list(actual.shape), typical))


Rule = Callable[[Case], Ruling]

RULES: dict[str, Rule] = {}


def judges(*operators: str, unless_empty: str = "") -> Callable[[Rule], Rule]:
    """Registers a rule for all overloads. PyTorch's float64 judges the results that the rule omits,
    and the whole call if the argument that `unless_empty` names has no elements."""

    def register(rule: Rule) -> Rule:
        def judge(case: Case) -> Ruling:
            return {} if unless_empty and case.given[unless_empty].numel() == 0 else rule(case)

        RULES.update({name if "::" in name else f"aten::{name}": judge for name in operators})
        return rule

    return register
