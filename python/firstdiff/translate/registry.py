"""What a translator takes and gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Union

import torch

from firstdiff.calls import Call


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
Translator = Callable[[Call, Results], Optional[Translation]]

TRANSLATORS: dict[str, Translator] = {}


def translates(*operators: str) -> Callable[[Translator], Translator]:
    """The translator gets all overloads, and returns None for those that it cannot state."""

    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(operators, translator))
        return translator

    return register
