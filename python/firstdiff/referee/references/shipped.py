"""The table of the references that come with firstdiff.

Each takes the kernel's arguments by their names. A release whose arguments it does not have gets no
reference, and neither does a call that it finds to lie outside what it knows.
"""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, TypeVar

from firstdiff.base.errors import UnsupportedError

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Shipped(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    ignored: list[str]  # The kernel's arguments that have no bearing on the right results.


# By an operator's name, or by a module's and a kernel's with a dot between them.
SHIPPED: dict[str, Shipped] = {}


def ships(*names: str, ignoring: str = "") -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        SHIPPED.update(
            dict.fromkeys(names, Shipped(function, inspect.signature(function), ignoring.split()))
        )
        return function

    return register


def require(holds: object, what: str) -> None:
    if not holds:
        raise UnsupportedError(f"firstdiff's reference does not cover {what}")
