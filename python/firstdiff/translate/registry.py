"""What a translator is given and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, List, NamedTuple, Sequence, Union

import torch

from firstdiff.calls.call import Call


class Constant(NamedTuple):
    """An operand of one element, for an argument that is a number."""

    value: float
    dtype: torch.dtype


class Drawn(NamedTuple):
    """An operand with the values of a random result, which a replay takes as given."""

    result: torch.Tensor


Operand = Union[torch.Tensor, Constant, Drawn, None]


@dataclass
class Translation:
    """The tensors only name memory: a translator runs after the call, and must compute nothing.

    An input is an argument or a view within it, and has the values from before the call. An output
    is a result, with or without axes of size 1 or cut short along some axes. Results that are left
    out count as undefined. If the op's shape rule disagrees, the layer is opaque instead.
    """

    op: str
    inputs: Sequence[Operand]
    outputs: Sequence[torch.Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)  # Numbers, lists, words and dtypes.
    names: Sequence[str] = ()  # Of the outputs.


Results = List[Any]  # As Call.results() gives them.
Translator = Callable[[Call, Results], Translation]

TRANSLATORS: dict[str, Translator] = {}


def translates(*operators: str) -> Callable[[Translator], Translator]:
    """Registers a translator for all overloads. It declines a call by failing require()."""

    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(operators, translator))
        return translator

    return register


def with_in_place(*operators: str) -> list[str]:
    return [name for operator in operators for name in (operator, f"{operator}_")]


def gradients(
    op: str,
    inputs: Sequence[Operand],
    results: Results,
    wanted: dict[str, Any],
    attributes: dict[str, Any],
) -> Translation:
    """A backward op with only the results that `wanted` flags. Kernels may return others too."""
    flags = [bool(flag) and result is not None for flag, result in zip(wanted.values(), results)]
    outputs = [result for result, flag in zip(results, flags) if flag]
    names = [name for name, flag in zip(wanted, flags) if flag]
    return Translation(op, inputs, outputs, {**attributes, "gradients": flags}, names)
