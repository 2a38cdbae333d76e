"""Names a Triton kernel or a Python function, so that another process can find it again."""

from __future__ import annotations

import types
from typing import Any, NamedTuple

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call
from firstdiff.calls.custom_operators import importable_name, is_custom_operator, module_of

TRITON, PYTHON = "triton::", "python::"  # The names of their calls begin so.


class Identity(NamedTuple):
    module: str
    name: str  # Qualified, as in "Scale.forward".
    number: int  # It tells apart those with one name, as when a function makes kernels.

    @staticmethod
    def of_call(call: Call) -> Identity:
        data = {} if call.body is None else call.body.data
        return Identity(str(data["module"]), str(data["name"]), int(data["number"]))


_namesakes: dict[tuple[str, str], list[types.FunctionType]] = {}


def identity_of(function: types.FunctionType) -> Identity:
    names = importable_name(str(function.__module__)), function.__qualname__
    known = _namesakes.setdefault(names, [])
    if function not in known:
        known.append(function)
    return Identity(*names, known.index(function))


def is_triton_object(value: Any) -> bool:
    return any(it.__module__.startswith("triton.runtime.") for it in type(value).__mro__)


def bare_kernel(value: Any) -> Any:
    """The Triton kernel within its autotuner and heuristics, or None if it is no kernel."""
    while is_triton_object(value) and hasattr(value, "fn"):
        if isinstance(value.fn, types.FunctionType):
            return value
        value = value.fn
    return None


def is_custom_procedure(call: Call) -> bool:
    return call.body is not None and call.name.startswith((TRITON, PYTHON))


def custom_entry(call: Call) -> Message | None:
    """What a bundle holds as Call.custom, as far as it is known before the call."""
    if call.body is not None:
        return {"module": call.body.data["module"]} if is_custom_procedure(call) else None
    return {"module": module_of(call.name)} if is_custom_operator(call.name) else None
